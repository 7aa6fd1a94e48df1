"""The corpus package never decodes, so each test file holds its own name as its bytes."""

import gzip
import io
import json
import tarfile

import pytest

from prep.corpus import ListingOptions, fetch, read_corpus


@pytest.fixture
def make(tmp_path):
    """make("a.wav", {"list.csv": text, "m.jsonl": [objects], "s.tar": {member: content}}) writes a corpus."""

    def as_bytes(name, content):
        if isinstance(content, dict):
            packed = io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w") as tar:
                for member, data in content.items():
                    info, data = tarfile.TarInfo(member), as_bytes(member, data)
                    info.size = len(data)
                    tar.addfile(info, io.BytesIO(data))
            content = packed.getvalue()
        elif isinstance(content, list):
            content = "".join(json.dumps(entry) + "\n" for entry in content)
        content = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        return gzip.compress(content) if name.endswith(".gz") else content

    def write(*entries):
        root = tmp_path / "corpus"
        root.mkdir(exist_ok=True)
        for entry in entries:
            for name, content in ({entry: entry} if isinstance(entry, str) else entry).items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(as_bytes(name, content))
        return root

    return write


@pytest.fixture
def read():
    def run(*inputs, exclude=None, **options):
        return read_corpus([str(each) for each in inputs], ListingOptions(**options), exclude and str(exclude))

    return run


@pytest.fixture
def audio_of():
    """Each clip's bytes as text, or the reason why there are none."""

    def run(corpus):
        items = fetch(clip.source for clip in corpus.clips)
        return [item.decode(errors="surrogateescape") if isinstance(item, bytes) else item.reason for item in items]

    return run
