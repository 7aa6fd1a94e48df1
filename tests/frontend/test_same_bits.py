"""The features and the tables have the same bits whatever CPU the kernels and NumPy use."""

import hashlib
import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from prep.frontend import FrontEnd, tables
from prep.spec import Spec, preset_names

OTHER_STAGES = {
    "dither": {"dither": 1, "window": "blackman", "deltas": 2, "energy": "last", "energy_source": "windowed"},
    "noise": {"noise_subtraction": 1.5, "window": "sine", "n_fft": 552, "energy": "first", "dynamic_range": 9},
    "odd": {"n_fft": 441, "n_mels": 3, "cmvn_shift": [0.1, 0.2, 0.3], "cmvn_scale": [1.1, 1.2, 1.3], "stride": 2},
}


def digests():
    """A hash for each spec, of its tables and its features of integer audio that needs no cosine to make."""
    n = np.arange(12345)
    samples = ((n * n * 7919 % 4001 - 2000) * (n // 700 % 4) + n * 37 % 9000 - 4500).astype(np.int16)
    specs = {name: Spec.load(name) for name in preset_names()}
    specs |= {name: Spec.load("kaldi-fbank-80").replace(**settings) for name, settings in OTHER_STAGES.items()}
    found = {}
    for name, spec in specs.items():
        arrays = [FrontEnd(spec)(samples), tables.window(spec), tables.mel_filters(spec), tables.dct_matrix(spec)]
        found[name] = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return found


@pytest.mark.parametrize(
    ("cpu", "numpy_simd"), [("haswell", True), ("generic", False), ("", False)], ids=["avx2", "generic", "plain-numpy"]
)
def test_other_cpus_give_the_same_bits(cpu, numpy_simd):
    if cpu == "haswell" and not (platform.machine() == "x86_64" and __cpu_features__["AVX2"]):
        pytest.skip("needs AVX2")
    env = os.environ | {"NUMBA_CPU_NAME": cpu}
    if not numpy_simd:
        env["NPY_DISABLE_CPU_FEATURES"] = " ".join(name for name in __cpu_dispatch__ if __cpu_features__[name])
    assert json.loads(subprocess.check_output([sys.executable, __file__], env=env)) == digests()


def test_the_bits_are_those_of_every_other_machine_and_release():
    assert hashlib.sha256(json.dumps(digests()).encode()).hexdigest()[:16] == "a566c05155363631"


if __name__ == "__main__":
    print(json.dumps(digests()))
