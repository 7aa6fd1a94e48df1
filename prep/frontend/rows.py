"""Kernels for the stages that need a whole clip. Their loops run across columns, so every sum keeps its order."""

import numpy as np

from prep.frontend.kernel import compress
from prep.frontend.plan import PLAN
from prep.simd.jit import kernel
from prep.simd.lanes import WIDTH, fma, load, maximum, pointer, splat, store

PRODUCT_ROWS = 4  # rows that `multiply` takes together, so that their additions overlap


@kernel("void(float32[:, ::1], int64, int64, float32)")
def raise_to(values: np.ndarray, first_column: int, columns: int, floor: float) -> None:
    """Raise some columns of every row to at least `floor`."""
    rows, width = values.shape
    if columns == width:
        rows, columns = 1, rows * width
    for t in range(rows):
        row = pointer(values, t * width + first_column)
        for block in range(columns // WIDTH):
            store(row, block * WIDTH, maximum(load(row, block * WIDTH), splat(floor)))
        for m in range(columns - columns % WIDTH, columns):
            row[m] = row[m] if row[m] > floor else floor


@kernel("void(Plan[::1], float32[::1])", Plan=PLAN)
def take_log(record: np.ndarray, values: np.ndarray) -> None:
    """The main kernel's last step, in place on a multiple of 16 values."""
    compress(record[0], pointer(values, 0), len(values) // WIDTH)


@kernel("void(float32[:, ::1], float32[:, ::1], float32[:, ::1])")
def multiply(values: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """out = values @ matrix. The columns of `matrix` are padded to whole lanes, and `out` has 16 rows to spare."""
    (rows, inner), padded, width = values.shape, matrix.shape[1], out.shape[1]
    for group in range((rows + PRODUCT_ROWS - 1) // PRODUCT_ROWS):
        t = group * PRODUCT_ROWS
        w, x = pointer(values, t * inner), pointer(values, min(t + 1, rows - 1) * inner)
        y, z = pointer(values, min(t + 2, rows - 1) * inner), pointer(values, min(t + 3, rows - 1) * inner)
        for tile in range(padded // WIDTH - 1, -1, -1):  # backwards, to overwrite what the last tile spills
            a = b = c = d = splat(0.0)
            for m in range(inner):
                weights = load(matrix, m * padded + tile * WIDTH)
                a, b = fma(splat(w[m]), weights, a), fma(splat(x[m]), weights, b)
                c, d = fma(splat(y[m]), weights, c), fma(splat(z[m]), weights, d)
            at = pointer(out, t * width + tile * WIDTH)
            store(at, 0, a)
            store(at, width, b)
            store(at, 2 * width, c)
            store(at, 3 * width, d)


@kernel("void(float32[:, ::1], float64[::1], float64[::1])")
def column_moments(values: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
    """Each column's mean and sum of squared deviations, into zeroed arrays. A constant column gives exactly 0."""
    rows, width = values.shape
    for t in range(rows):
        row = pointer(values, t * width)
        for m in range(width):
            mean[m] += row[m]
    for m in range(width):
        mean[m] /= rows
    for t in range(rows):
        row = pointer(values, t * width)
        for m in range(width):
            deviation = row[m] - mean[m]
            squares[m] += deviation * deviation


@kernel("void(float32[:, ::1], float64[::1], float64[::1])")
def shift_and_scale(values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> None:
    rows, width = values.shape
    for t in range(rows):
        row = pointer(values, t * width)
        for m in range(width):
            row[m] = (row[m] + shift[m]) * scale[m]


@kernel("void(float32[:, ::1], int64, int64, float32[:, ::1])")
def stack(values: np.ndarray, first: int, stride: int, out: np.ndarray) -> None:
    """Row i of `out` joins the rows of `values` from first + i * stride on; past either end, the end row repeats."""
    rows, width = values.shape
    joined = out.shape[1] // width
    for i in range(len(out)):
        for j in range(joined):
            source = pointer(values, min(max(first + i * stride + j, 0), rows - 1) * width)
            target = pointer(out, (i * joined + j) * width)
            for block in range(width // WIDTH):
                store(target, block * WIDTH, load(source, block * WIDTH))
            for m in range(width - width % WIDTH, width):
                target[m] = source[m]
