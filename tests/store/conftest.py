import json

import pytest
import sounds


@pytest.fixture(scope="session")
def listing(tmp_path_factory):
    """A small corpus with three splits, labels and columns of its own, some of them empty."""
    folder, lines = tmp_path_factory.mktemp("listing"), []
    for number, split in enumerate(["train-clean-100"] * 4 + ["dev.other"] * 2 + ["all"]):
        sounds.write(folder / f"{number}.wav", sounds.speech(0.3 + number / 10, seed=number))
        line = {"id": f"clip-{number}", "audio": f"{number}.wav", "split": split}
        if number % 3:
            line |= {"text": f'"naïve" \\ clip {number}', "speaker": "007", "age": number, "score": number / 2}
        lines.append(json.dumps(line))
    (folder / "clips.jsonl").write_text("\n".join(lines))
    return folder / "clips.jsonl"
