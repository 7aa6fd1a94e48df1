"""The dataset card, which tells `datasets.load_dataset` and people what the folder holds."""

import json

from prep.spec import preset_name
from prep.store.folder import split_slug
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


def _data_files(manifest: Manifest) -> dict[str, str]:
    """The pattern of the files of each split, under a name that Hugging Face accepts."""
    slugs = list(dict.fromkeys(split_slug(shard.split) for shard in manifest.shards))
    renamed = {"clips": "train"} if list(manifest.splits) == [""] else {"all": "all_clips"}
    return {renamed.get(slug, slug): f"data/{slug}-*.{manifest.storage.format}" for slug in slugs}


def card(manifest: Manifest, previous: str = "") -> str:
    """The text of README.md, with what its owner added to the `previous` one."""
    spec, layout, totals = manifest.spec, manifest.layout, manifest.totals
    files = "".join(
        f"  - split: {json.dumps(name)}\n    path: {json.dumps(pattern)}\n"
        for name, pattern in _data_files(manifest).items()
    )
    rounding = f", rounded to within {manifest.storage.precision}" if manifest.storage.precision else ""
    restore = _RESTORE.format(frames=spec.padded_frames, dims=spec.dims) if layout.is_compact else ""
    return f"""---
configs:
- config_name: default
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
| Not stored | {totals.rejected:,} clips, listed with their reasons in `rejected.jsonl` |

Open this folder with `prep.Dataset` or `datasets.load_dataset`. `prep verify` checks it against `manifest.json`.
{restore}
{_KEPT_BELOW}{previous.partition(_KEPT_BELOW)[2]}"""
