"""The dataset card, which tells `datasets.load_dataset` and people what the folder holds."""

import json
from collections import Counter

from prep.spec import preset_name
from prep.store.folder import split_slug
from prep.store.hashes import shards_hash
from prep.store.manifest import Manifest

_KEPT_BELOW = "<!-- A build rewrites the text above this line and keeps the text below it. -->\n"

_RESTORE = """
## Restoring the padding

`unpadded_features` holds only the frames that the audio reaches. The model expects {frames} frames, and the others all
equal the row's `pad_value`, **not zero**. `prep.Dataset` restores them; with another reader:

```python
import numpy

features = numpy.full(({frames}, {dims}), row["pad_value"], numpy.float32)
features[: row["num_frames"]] = list(row["unpadded_features"])
```
"""


def card_names(manifest: Manifest) -> dict[str, str]:
    """Each split by its name in the card. Hugging Face takes word characters only, and keeps "all" for itself."""
    if list(manifest.splits) == [""]:
        return {"train": ""}
    names: dict[str, str] = {}
    for split in manifest.splits:
        name = split_slug(split or None)
        while name in names or name.lower() == "all" or (name != split and name in manifest.splits):
            name += "_"
        names[name] = split
    return names


def _data_files(manifest: Manifest) -> dict[str, str | list[str]]:
    """A pattern for the files of each split, or a list of them where one pattern would match two splits."""
    slugs = Counter(split_slug(split or None) for split in manifest.splits)
    files: dict[str, str | list[str]] = {}
    for name, split in card_names(manifest).items():
        slug = split_slug(split or None)
        files[name] = f"data/{slug}-*.{manifest.storage.format}"
        if slugs[slug] > 1:
            files[name] = [f"data/{shard.name}" for shard in manifest.shards if (shard.split or "") == split]
    return files


def card(manifest: Manifest, previous: str = "") -> str:
    """The text of README.md, with what its owner added to the `previous` one."""
    spec, layout, totals = manifest.spec, manifest.layout, manifest.totals
    files = "".join(
        f"  - split: {json.dumps(name, ensure_ascii=False)}\n    path: {json.dumps(paths, ensure_ascii=False)}\n"
        for name, paths in _data_files(manifest).items()
    )
    # Hugging Face keys its cache on the folder's name and this header, and would serve the rows of another dataset.
    contents = f"shards {shards_hash(shard.sha256 for shard in manifest.shards)}"
    rounding = f", rounded to within {manifest.storage.precision}" if manifest.storage.precision else ""
    encoded = f"| `encoder_output` | of {manifest.storage.encoder} |\n" if manifest.storage.encoder else ""
    restore = _RESTORE.format(frames=spec.padded_frames, dims=spec.dims) if layout.is_compact else ""
    return f"""---
configs:
- config_name: default
  description: {contents}
  data_files:
{files}---

# Audio features

{totals.stored:,} clips, {totals.duration_s / 3600:,.2f} hours, featurized by melprep.

| | |
|---|---|
| Dataset id | `{manifest.dataset_id}` |
| Front end | {preset_name(spec) or "custom"}, spelled out in `spec.json` |
| Spec fingerprint | `{spec.fingerprint}` |
| `{layout.features_column}` | `[frames, {spec.dims}]`, {manifest.storage.dtype}{rounding} |
{encoded}| Not stored | {totals.rejected:,} clips, listed with their reasons in `rejected.jsonl` |

Open this folder with `prep.Dataset` or `datasets.load_dataset`. `prep verify` checks it against `manifest.json`.
{restore}
{_KEPT_BELOW}{previous.partition(_KEPT_BELOW)[2]}"""
