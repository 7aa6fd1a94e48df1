"""Helpers for tests that run whole builds."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import sounds

import prep

BIN = Path(sys.executable).parent


def command(*arguments, program="prep", **options):
    """Run an installed command to its end."""
    result = subprocess.run(
        [BIN / program, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def start(*arguments, program="prep", **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([BIN / program, *map(str, arguments)], text=True, **options)


def reported(*arguments, status=0, **options):
    """What a command prints with --json."""
    result = command(*arguments, "--json", **options)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def build(inputs, out, spec="whisper-80", **options):
    return prep.build(inputs, out, spec=spec, progress=False, **{"workers": 1} | options)


def write_corpus(folder, count=12, seconds=0.5, suffix=".wav", first=0):
    """Clips that all differ, in their length too."""
    for number in range(first, first + count):
        path = Path(folder) / f"speaker-{number % 3}" / f"clip-{number:03d}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        sounds.write(path, sounds.speech(seconds + number % 7 / 100, 16000, number))
    return Path(folder)


def files(out):
    """The bytes of all that a user keeps of a dataset."""
    paths = (path for path in Path(out).rglob("*") if path.is_file() and ".work" not in path.parts)
    return {str(path.relative_to(out)): path.read_bytes() for path in paths}


def shards(out):
    return {name: content for name, content in files(out).items() if name.startswith("data/")}


def leftovers(out):
    """Files in .work/ other than those that a later update needs."""
    paths = (path.relative_to(Path(out) / ".work") for path in (Path(out) / ".work").rglob("*") if path.is_file())
    return [str(path) for path in paths if path.parts[0] not in ("lock", "receipts")]


def rows(out):
    """Each row's columns but for the arrays, by id, as another program reads them."""
    import pyarrow.dataset

    manifest = json.loads((Path(out) / "manifest.json").read_text())
    data = pyarrow.dataset.dataset(Path(out) / "data", format=manifest["storage"]["format"])
    names = [
        name
        for name in data.schema.names
        if name not in ("features", "unpadded_features", "waveform", "encoder_output")
    ]
    found = data.to_table(names).to_pylist()
    assert len(found) == len({row["id"] for row in found}) == manifest["totals"]["stored"]
    return {row["id"]: row for row in found}


def rejected(out):
    lines = map(json.loads, (Path(out) / "rejected.jsonl").read_text().splitlines())
    return {line["id"]: line for line in lines}


def flip_bit(path, share=0.5):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 1
    times = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def wait_for(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def have_ended(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


class Gate:
    """A corpus with one clip that a shell command holds back until the test lets it through."""

    def __init__(self, folder, count=12, position=6):
        self.folder = write_corpus(folder, count)
        self._open, self._reached = self.folder / "open", self.folder / "reached"
        paths = sorted(self.folder.rglob("*.wav"))
        lines = [f"{path.stem} {path}" for path in paths]
        wait = f"touch {self._reached}; while [ ! -e {self._open} ]; do sleep 0.02; done"
        lines[position] = f"{paths[position].stem} {wait}; cat {paths[position]} |"
        self.held_id = paths[position].stem
        self.listing = self.folder / "kaldi"
        self.listing.mkdir()
        (self.listing / "wav.scp").write_text("\n".join(lines) + "\n")

    def await_arrival(self):
        wait_for(self._reached.exists)
        self._reached.unlink()

    def open(self):
        self._open.touch()

    def close(self):
        self._open.unlink()
        self._reached.unlink(missing_ok=True)
