"""The CTC recipe learns, and resumes in mid-epoch as if it had never stopped."""

import runpy
from pathlib import Path

import builds
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_few_steps_on_the_demo(tmp_path, capsys):
    torch = pytest.importorskip("torch")
    builds.build(ROOT / "jobs/demo", tmp_path / "out", "kaldi-fbank-80")
    main = runpy.run_path(ROOT / "examples/train_ctc.py")["main"]

    def losses(steps, checkpoint, workers):
        options = {"steps": steps, "checkpoint": tmp_path / checkpoint, "workers": workers, "max-frames": 600}
        main([str(tmp_path / "out"), *(f"--{name}={value}" for name, value in options.items())])
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, more threads wait for each other
    try:
        straight, resumed = losses(6, "straight.pt", 2), losses(1, "resumed.pt", 0) + losses(6, "resumed.pt", 0)
    finally:
        torch.set_num_threads(threads)
    assert len(straight) == 6 and 0 < straight[-1] < straight[0] / 2
    assert resumed == pytest.approx(straight, rel=0.01)
