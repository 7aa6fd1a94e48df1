import os
from pathlib import Path

import hypothesis
import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run on every core, and torch's idle threads spin

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")

SHARED_DATA = Path(os.environ.get("MELPREP_TEST_DATA", Path(__file__).parents[2] / "shared/data"))


@pytest.fixture(scope="session")
def shared_data():
    """Public audio and other programs' outputs, which live outside the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"needs the public test data in {SHARED_DATA}")
    return SHARED_DATA
