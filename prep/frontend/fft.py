"""The spectrum of 16 frames at once, one in each lane: a mixed-radix FFT in place, decimated in frequency."""

from collections.abc import Callable
from typing import Any

from prep.frontend.plan import POINT
from prep.simd.jit import inline
from prep.simd.lanes import WIDTH, Lanes, Memory, fma, load, pointer, splat, sqrt, store

Complex = tuple[Lanes, Lanes]

_ROTATION = 3  # floats in a twiddle factor: cos, sin, -sin


@inline
def _get(work: Memory, at: int) -> Complex:
    return load(work, at), load(work, at + WIDTH)


@inline
def _put(work: Memory, at: int, z: Complex) -> None:
    store(work, at, z[0])
    store(work, at + WIDTH, z[1])


@inline
def _butterfly(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a + b, a - b"""
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inline
def _quarter_butterfly(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a - ib, a + ib"""
    return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])


@inline
def _scale_add(k: float, a: Complex, b: Complex) -> Complex:
    return fma(splat(k), a[0], b[0]), fma(splat(k), a[1], b[1])


@inline
def _rotate(z: Complex, rotations: Memory, index: int) -> Complex:
    rotation = pointer(rotations, index * _ROTATION)
    cos, sin, minus_sin = splat(rotation[0]), splat(rotation[1]), splat(rotation[2])
    return fma(z[0], cos, z[1] * minus_sin), fma(z[1], cos, z[0] * sin)


@inline
def _dft4(work: Memory, gap: int) -> tuple[Complex, ...]:
    s, t = _butterfly(_get(work, 0), _get(work, 2 * gap))
    u, v = _butterfly(_get(work, gap), _get(work, 3 * gap))
    even, odd = _butterfly(s, u), _quarter_butterfly(t, v)
    return even[0], odd[0], even[1], odd[1]


@inline
def _dft8(work: Memory, gap: int) -> tuple[Complex, ...]:
    even, odd = _dft4(work, 2 * gap), _dft4(pointer(work, gap), 2 * gap)
    r, p, q = 0.7071067811865476, _quarter_butterfly(odd[1], odd[1])[0], _quarter_butterfly(odd[3], odd[3])[1]
    x0, x4 = _butterfly(even[0], odd[0])
    x2, x6 = _quarter_butterfly(even[2], odd[2])
    x1, x5 = _scale_add(r, p, even[1]), _scale_add(-r, p, even[1])
    x3, x7 = _scale_add(-r, q, even[3]), _scale_add(r, q, even[3])
    return x0, x1, x2, x3, x4, x5, x6, x7


@inline
def _dft5(work: Memory, gap: int) -> tuple[Complex, ...]:
    cos1, cos2, sin1, sin2 = 0.30901699437494745, -0.8090169943749475, 0.9510565162951535, 0.5877852522924731
    a = _get(work, 0)
    p, u = _butterfly(_get(work, gap), _get(work, 4 * gap))
    q, v = _butterfly(_get(work, 2 * gap), _get(work, 3 * gap))
    m, n = _scale_add(cos2, q, _scale_add(cos1, p, a)), _scale_add(cos1, q, _scale_add(cos2, p, a))
    x1, x4 = _quarter_butterfly(m, _scale_add(sin2, v, (splat(sin1) * u[0], splat(sin1) * u[1])))
    x2, x3 = _quarter_butterfly(n, _scale_add(-sin1, v, (splat(sin2) * u[0], splat(sin2) * u[1])))
    return (a[0] + (p[0] + q[0]), a[1] + (p[1] + q[1])), x1, x2, x3, x4


def _fast_pass(dft: Callable, radix: int) -> Callable:
    @inline
    def run(work: Memory, points: int, span: int, twiddles: Memory) -> None:
        count = span // radix
        gap = count * POINT
        for group in range(points // span):
            for j in range(count):
                at = pointer(work, (group * span + j) * POINT)
                out = dft(at, gap)
                _put(at, 0, out[0])
                if j == 0:
                    for k in range(1, radix):
                        _put(at, k * gap, out[k])
                else:
                    for k in range(1, radix):
                        _put(at, k * gap, _rotate(out[k], twiddles, j * radix + k))

    return run


_pass4, _pass5, _pass8 = _fast_pass(_dft4, 4), _fast_pass(_dft5, 5), _fast_pass(_dft8, 8)


@inline
def _any_pass(work: Memory, points: int, span: int, radix: int, roots: Memory, spare: Memory) -> None:
    """A pass of any radix, by the definition of the DFT. The twiddle factors follow the `radix` roots of unity."""
    count = span // radix
    gap = count * POINT
    for group in range(points // span):
        for j in range(count):
            at = pointer(work, (group * span + j) * POINT)
            for n in range(radix):
                _put(spare, n * POINT, _get(at, n * gap))
            for k in range(radix):
                total, root = _get(spare, 0), 0
                for n in range(1, radix):
                    root += k - radix if root + k >= radix else k
                    total = _butterfly(total, _rotate(_get(spare, n * POINT), roots, root))[0]
                _put(at, k * gap, _rotate(total, roots, radix + j * radix + k))


@inline
def spectrum(plan: Any, floats: Memory, ints: Memory, work: Memory, spare: Memory) -> None:
    """Turn the halved frames in `work` into their power or magnitude, which lands at `Plan.bin_offsets`."""
    points = plan.points
    if points == plan.n_fft:  # an odd size: each sample becomes a complex point
        for n in range(points - 1, -1, -1):
            _put(work, n * POINT, (load(work, n * WIDTH), splat(0.0)))

    span, twiddles = points, pointer(floats, plan.twiddles)
    for index in range(plan.passes):
        radix = ints[plan.radices + index]
        if radix == 8:
            _pass8(work, points, span, twiddles)
        elif radix == 5:
            _pass5(work, points, span, twiddles)
        elif radix == 4:
            _pass4(work, points, span, twiddles)
        else:
            _any_pass(work, points, span, radix, twiddles, spare)
            twiddles = pointer(twiddles, radix * _ROTATION)
        twiddles = pointer(twiddles, span * _ROTATION)
        span //= radix

    # The real parts were the even samples and the imaginary parts the odd ones: untangle their spectra.
    pairs, untangle = pointer(ints, plan.pair_offsets), pointer(floats, plan.untangle)
    magnitude, epsilon = plan.magnitude, splat(plan.magnitude_epsilon)
    for k in range(points // 2 + 1):
        first, second = pointer(work, pairs[2 * k]), pointer(work, pairs[2 * k + 1])
        a, b = _get(first, 0), _get(second, 0)
        even, odd = (a[0] + b[0], a[1] - b[1]), _rotate((a[0] - b[0], a[1] + b[1]), untangle, k)
        low, high = _quarter_butterfly(even, odd)
        low_bin, high_bin = fma(low[0], low[0], low[1] * low[1]), fma(high[0], high[0], high[1] * high[1])
        if magnitude:
            low_bin, high_bin = sqrt(low_bin + epsilon), sqrt(high_bin + epsilon)
        store(first, 0, low_bin)
        store(second, WIDTH, high_bin)
