import json

import numpy as np
import pytest
import sounds
import yaml

from prep.spec.importers import import_spec


@pytest.fixture
def config(tmp_path):
    """Writes a file: text as it is, a dict as JSON or YAML by the suffix."""

    def write(name, content):
        if isinstance(content, dict):
            content = json.dumps(content, indent=2) if name.endswith(".json") else yaml.safe_dump(content)
        (tmp_path / name).write_bytes(content.encode())
        return str(tmp_path / name)

    return write


@pytest.fixture
def imported(config):
    return lambda name, content, **options: import_spec(config(name, content), **options).spec


@pytest.fixture
def speech():
    """float32 at any rate, of a length that is no multiple of a hop."""
    return lambda rate: sounds.speech(1.2345, rate) / np.float32(32768)
