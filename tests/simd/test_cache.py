"""The kernel cache, seen from real processes that use a small kernel with a helper in another file."""

import os
import subprocess
import sys

import pytest

HELPER = """
from prep.simd.jit import inline

@inline
def factor():
    return {}
"""
PROGRAM = """
import sys
from helper import factor
from prep.simd.jit import kernel

@kernel("int64(int64)")
def times(x):
    return factor() * x

print(times(7), "numba" in sys.modules)
"""
COMPILED, LOADED = ("14 True", 1), ("14 False", 0)


@pytest.fixture
def home(tmp_path):
    for folder in "code", "tmp":
        (tmp_path / folder).mkdir()
    (tmp_path / "code/helper.py").write_text(HELPER.format(2))
    (tmp_path / "code/program.py").write_text(PROGRAM)
    (tmp_path / "blocked").write_text("a file, so that not even root can make a folder here")
    return tmp_path


def start(home, **env):
    folders = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": home / "cache", "TMPDIR": home / "tmp"}
    env = os.environ | {name: str(value) for name, value in (folders | env).items()}
    command = [sys.executable, "-B", home / "code/program.py"]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def outcome(process):
    """(what it printed, how often it said that it compiles)"""
    stdout, stderr = process.communicate(timeout=100)
    assert process.returncode == 0, stderr
    return stdout.strip(), stderr.count("Compiling")


def test_of_many_cold_workers_one_compiles_and_says_so(home):
    workers = [start(home) for _ in range(5)]
    assert sorted(map(outcome, workers)) == [LOADED] * 4 + [COMPILED]
    assert sorted(os.listdir(home / "code")) == ["helper.py", "program.py"]  # so the install may be read-only


def test_an_upgraded_helper_or_another_cpu_gets_its_own_code(home):
    assert outcome(start(home)) == COMPILED
    assert outcome(start(home, NUMBA_CPU_NAME="generic")) == COMPILED
    assert outcome(start(home)) == LOADED
    (home / "code/helper.py").write_text(HELPER.format(3))
    assert outcome(start(home)) == ("21 True", 1)


def test_a_damaged_file_is_replaced(home):
    assert outcome(start(home, NUMBA_CACHE_DIR=home / "chosen")) == COMPILED
    (path,) = (home / "chosen/melprep").glob("*.o")
    path.write_bytes(path.read_bytes()[:-9])
    assert [outcome(start(home, NUMBA_CACHE_DIR=home / "chosen")) for _ in range(2)] == [COMPILED, LOADED]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX owners")
def test_without_a_home_only_a_private_temporary_folder_serves(home):
    assert [outcome(start(home, XDG_CACHE_HOME=home / "blocked")) for _ in range(2)] == [COMPILED, LOADED]
    (folder,) = (home / "tmp").iterdir()
    folder.chmod(0o777)
    assert outcome(start(home, XDG_CACHE_HOME=home / "blocked")) == COMPILED


def test_a_warm_front_end_imports_no_numba():
    code = "import prep, sys; prep.FrontEnd('whisper-80')([0.0] * 800); print('numba' in sys.modules)"
    outputs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert outputs[1].strip() == "False"
