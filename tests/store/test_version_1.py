"""Datasets that format version 1 wrote, from two segments of jobs/demo/kettle.wav. Never make them again."""

from pathlib import Path

import numpy as np
import pytest

import prep
from prep.store.verify import verify

STORED = Path(__file__).with_name("version-1")
SOURCE = Path(__file__).parents[2] / "jobs/demo/kettle.wav"
CLIPS = [("one", "train", 0.25, 0.5, "the kettle", "ann", "007"), ("two", "test", 0.5, 0.75, "café", "bob", "None")]
# folder: (preset, what its storage options make of the features, the start of its dataset id)
DATASETS = {
    "lossless": ("whisper-80", lambda x: x, "8b327d002985b847"),
    "rounded": ("kaldi-fbank-80", lambda x: np.rint(x * 32) / 32, "0ec2a77da121e210"),
    "compact-arrow": ("whisper-80-30s", lambda x: x.astype(np.float16), "ef36670870cc9544"),
}


@pytest.mark.parametrize("name", DATASETS)
def test_it_opens_whole_and_holds_what_its_preset_still_computes(name):
    preset, stored, dataset_id = DATASETS[name]
    manifest, faults = verify(STORED / name)
    assert not faults and manifest.dataset_id.startswith(dataset_id) and manifest.totals.rejected == 1
    data = prep.Dataset(STORED / name, spec=preset)
    samples = prep.load_audio(SOURCE, data.spec)
    assert len(data) == len(CLIPS)
    for clip_id, split, start_s, end_s, text, speaker, take in CLIPS:
        clip, segment = data[clip_id], samples[int(start_s * 16000) : int(end_s * 16000)]
        assert (clip.split, clip.text, clip.speaker, clip.row.extra) == (split, text, speaker, {"take": take})
        np.testing.assert_array_equal(clip.features, stored(prep.FrontEnd(preset)(segment)))
    assert (clip.waveform is not None) == (name == "compact-arrow")
