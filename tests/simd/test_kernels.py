import threading
import time

import numpy as np
import pytest

from prep.simd import lanes
from prep.simd.jit import kernel


@kernel("float32(float32[:, ::1], int16[::1], float32[:, ::1])")
def operations(rows, ints, out):
    a, b = lanes.load(rows, 0), lanes.load(lanes.pointer(rows, 10), 6)
    mantissa, exponent = lanes.split_exponent(a * a)
    whole = lanes.load(ints, 1)
    results = a + b, a - b, a / b, lanes.fma(a, b, whole), lanes.maximum(a, b), lanes.sqrt(a * a), mantissa, exponent
    lanes.store_rows(out, 0, 16, results)
    lanes.store(out, 8 * 16, lanes.replace_zero(whole, lanes.splat(0.5)))
    lanes.store_rows(out, 9 * 16, 16, lanes.load_transposed(rows, 0, 16, whole))
    return lanes.lane(b, 5)


@kernel("int64(int64[::1], int64[::1])")
def wait_for_answer(turns, answer):
    for turn in range(10**10):
        turns[0] = turn  # for all the compiler knows this changes `answer`, so the loop reads that each time
        if answer[0] == -1:
            return 1
    return 0


def test_each_operation_equals_numpys():
    rows, ints = np.random.default_rng(0).normal(0, 9, (16, 16)).astype(np.float32), np.arange(-8, 9, dtype=np.int16)
    out, (a, b), whole = np.empty((25, 16), np.float32), rows[:2], ints[1:].astype(np.float32)
    assert operations(rows, ints, out) == b[5]
    fused = (a.astype(np.float64) * b + whole).astype(np.float32)
    np.testing.assert_array_equal(out[:6], [a + b, a - b, a / b, fused, np.maximum(a, b), np.sqrt(a * a)])
    np.testing.assert_array_equal(np.ldexp(out[6], out[7].astype(int)), a * a)
    assert ((out[6] > 0.707) & (out[6] < 1.415)).all()
    np.testing.assert_array_equal(out[8], np.where(whole == 0, 0.5, whole))
    np.testing.assert_array_equal(out[9:], (rows * whole).T)


@pytest.mark.parametrize("rows", [np.zeros((16, 16)), np.zeros(256, "f4"), np.zeros((16, 32), "f4")[:, ::2], [[0.0]]])
def test_a_wrong_array_never_reaches_the_machine_code(rows):
    with pytest.raises(TypeError, match="C-contiguous 2-D float32"):
        operations(rows, np.zeros(17, np.int16), np.zeros((25, 16), np.float32))


def test_a_kernel_that_can_raise_is_refused():
    @kernel("void(float32[::1], float32[::1])")
    def copy(source, target):
        target[:] = source

    with pytest.raises(TypeError, match="allocates or can raise"):
        copy(*np.zeros((2, 3), np.float32))


def test_a_kernel_releases_the_gil():
    turns, answer = np.zeros(1, np.int64), np.zeros(1, np.int64)

    def answer_while_it_runs():
        while not turns[0]:
            time.sleep(0.001)
        answer[0] = -1

    threading.Thread(target=answer_while_it_runs, daemon=True).start()
    assert wait_for_answer(turns, answer) == 1
