"""Random specs and lengths against the float64 reference."""

import numpy as np
import pytest
import reference
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from prep.errors import UsageError
from prep.frontend import FrontEnd, kernel, rows, tables
from prep.spec import Spec, preset_names
from prep.spec.values import choices

GUARD = 64


def choice(name):
    return st.sampled_from(choices(name))


@st.composite
def frame_specs(draw):
    """Specs whose frames do not depend on one another."""
    n_fft = draw(st.integers(2, 200) | st.sampled_from([256, 400, 512, 551, 552, 1000, 1024, 2048]))
    fields = {
        "sample_rate": st.sampled_from([8000, 16000, 44100]),
        "scale": st.sampled_from([1, 32768, 0.3]),
        "pad_samples": st.integers(1, 3000),
        "frame_samples": st.integers(2, n_fft) | st.just(n_fft),
        "hop_samples": st.integers(1, n_fft + 40),
        "remove_dc": st.booleans(),
        "preemphasis": st.sampled_from([0, 0.97]),
        "window_periodic": st.booleans(),
        "magnitude_epsilon": st.sampled_from([0, 1e-3]),
        "n_mels": st.integers(1, 70),
        "fmin": st.sampled_from([0, 21.3, 301]),
        "fmax": st.sampled_from(["nyquist", 3701]),
    }
    names = "pad edge fill preemphasis_over window spectrum mel_scale triangles mel_norm energy energy_source"
    chosen = draw(st.fixed_dictionaries(fields | {name: choice(name) for name in names.split()}))
    try:
        return Spec(n_fft=n_fft, log="none", **chosen)
    except UsageError:
        assume(False)


@st.composite
def clip_specs(draw):
    """Specs with any later stages, on bands that are wide enough for float32 to give their logs to 1e-5."""
    fields = {
        "n_mels": st.integers(5, 20),
        "pad_samples": st.integers(100, 3000),
        "noise_subtraction": st.sampled_from([0, 0.8]),
        "log_epsilon": st.sampled_from([1e-10, 1e-3, 1.0]),
        "dynamic_range": st.sampled_from([None, 1.5, 20]),
        "offset": st.sampled_from([0, 4]),
        "divisor": st.sampled_from([1, 4.5]),
        "n_mfcc": st.sampled_from([0, 1, 5, 17]),
        "lifter": st.sampled_from([0, 22]),
        "normalize_epsilon": st.just(0.1),
        "delta_window": st.integers(1, 3),
        "stack": st.integers(1, 4),
        "stride": st.integers(1, 4),
        "pad_frames": st.sampled_from([0, 90]),
        "log": st.sampled_from(["ln", "log10", "db"]),
    }
    names = "pad edge fill log_guard energy normalize normalize_ddof deltas stack_edge"
    chosen = draw(st.fixed_dictionaries(fields | {name: choice(name) for name in names.split()}))
    base = {"sample_rate": 8000, "frame_samples": 200, "hop_samples": 80, "n_fft": 256, "mel_scale": "htk"}
    try:
        spec = Spec(**base, window="rectangular", **chosen)
    except UsageError:
        assume(False)
    ramp = np.linspace(0.5, 2, spec.dims)
    return spec.replace(cmvn_shift=-ramp, cmvn_scale=ramp) if draw(st.booleans()) else spec


@st.composite
def with_samples(draw, specs):
    spec = draw(specs)
    longest = min(spec.max_samples or 10**6, 40 * spec.hop_samples + spec.n_fft)
    length = draw(st.integers(0, longest) | st.integers(max(longest - spec.n_fft, 0), longest))
    return spec, np.random.default_rng(length).integers(-9000, 11000, length, np.int16)


any_spec_and_samples = with_samples(frame_specs() | clip_specs())


@settings(max_examples=500)
@given(with_samples(frame_specs()))
def test_mel_energies_match_the_reference(example):
    spec, samples = example
    ours, expected = FrontEnd(spec)(samples), reference.features(spec, samples / 32768)
    assert ours.shape == expected.shape == (spec.num_frames(len(samples)), spec.dims)
    assert ours.dtype == np.float32
    assert ours.flags.c_contiguous
    if len(ours):
        # Rounding is relative to the signal's level, also where a window or DC removal leaves nothing of it.
        level = spec.frame_samples * spec.scale**2 / (spec.n_fft if spec.spectrum == "periodogram" else 1)
        level = (level**0.5 if spec.spectrum == "magnitude" else level) * reference.mel_filters(spec).max()
        bands = slice(spec.energy == "first", spec.n_mels + (spec.energy == "first"))
        np.testing.assert_allclose(ours[:, bands], expected[:, bands], rtol=2e-5, atol=2e-6 * level + 1e-12)
        if spec.energy != "none":
            energies = (np.exp(np.float64(each[:, 0 if spec.energy == "first" else -1])) for each in (ours, expected))
            np.testing.assert_allclose(*energies, rtol=2e-5, atol=1e-6 * max(spec.scale, spec.scale**2))


@pytest.mark.parametrize("source", choices("energy_source"))
def test_the_energy_of_a_long_frame_of_equal_samples_does_not_drift(source):
    framing = {"frame_samples": 2048, "n_fft": 2048, "edge": "ceil", "fill": "zero", "window": "rectangular"}
    spec = Spec.load("kaldi-fbank-80").replace(**framing, scale=1, preemphasis=0, energy="first", energy_source=source)
    samples = np.array([6231, 7229, -6924], np.int16)
    expected = reference.features(spec, samples / 32768)
    np.testing.assert_allclose(FrontEnd(spec)(samples)[:, 0], expected[:, 0], rtol=0, atol=3e-6)


@settings(max_examples=400)
@given(with_samples(clip_specs()))
def test_later_stages_match_the_reference(example):
    spec, samples = example
    assume(len(samples) == 0 or len(samples) > 20)  # repeating a few samples makes a spectrum with empty bands
    ours, expected = FrontEnd(spec)(samples), reference.features(spec, samples / 32768)
    assert ours.shape == expected.shape == (spec.num_frames(len(samples)), spec.dims)
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=2e-3)


@settings(max_examples=300)
@given(any_spec_and_samples, st.lists(st.floats(0, 1), max_size=8), st.sampled_from([0, 0.01]))
def test_floats_ints_and_blocks_give_the_same_bits(example, cuts, dither):
    spec, samples = example
    front_end, floats = FrontEnd(spec.replace(dither=dither)), samples / np.float32(32768)
    whole, at = front_end(samples), sorted(int(cut * len(samples)) for cut in cuts)
    for other in front_end(floats), *(front_end.from_blocks(np.split(each, at)) for each in (samples, floats)):
        assert (other.shape, other.tobytes()) == (whole.shape, whole.tobytes())


@settings(max_examples=150)
@given(with_samples(frame_specs()), st.sampled_from([0, 1]))
def test_compact_restores_any_padded_spec(example, noise_subtraction):
    spec, samples = example
    fixed = {"pad": "to-length", "pad_samples": len(samples) + spec.hop_samples * (len(samples) % 7) + len(samples) % 3}
    assume(len(samples) and spec.replace(pad="none").num_frames(fixed["pad_samples"]))
    constant = {"energy": "none", "magnitude_epsilon": 0, "log": "db", "dynamic_range": 30}
    front_end = FrontEnd(spec.replace(**fixed, **constant, noise_subtraction=noise_subtraction))
    real, pad_value = front_end.compact(samples)
    restored = np.pad(real, ((0, front_end.spec.padded_frames - len(real)), (0, 0)), constant_values=pad_value)
    np.testing.assert_array_equal(restored, front_end(samples))


def fenced(native):
    """A kernel that runs on copies of its arrays, each between two fences: NaN for floats, which spreads if read."""

    def run(*arguments):
        inner, fences = list(arguments), []
        for position, array in enumerate(arguments):
            if isinstance(array, np.ndarray) and not array.dtype.names:
                memory = np.full(array.size + 2 * GUARD, np.nan if array.dtype.kind == "f" else 32000, array.dtype)
                inner[position] = memory[GUARD:-GUARD].reshape(array.shape)
                inner[position][...] = array
                fences += [(edge, edge.tobytes()) for edge in (memory[:GUARD], memory[-GUARD:])]
        result = native(*inner)
        assert all(edge.tobytes() == before for edge, before in fences)
        for array, copy in zip(arguments, inner, strict=True):
            if array is not copy:
                array[...] = copy
        return result

    return run


@settings(max_examples=300)
@given(any_spec_and_samples, st.booleans())
def test_kernels_stay_in_bounds_and_read_no_stale_memory(example, as_floats):
    spec, samples = example
    samples = samples / np.float32(32768) if as_floats else samples
    front_end = FrontEnd(spec)
    expected = front_end(samples)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "log_mel", fenced(kernel.log_mel))
        for name in ["raise_to", "take_log", "multiply", "column_moments", "shift_and_scale", "stack"]:
            patch.setattr(rows, name, fenced(getattr(rows, name)))
        patch.setattr(np, "empty", lambda shape, dtype: np.full(shape, np.nan, dtype))
        results = front_end(samples), front_end.from_blocks(np.array_split(samples, 3))
    assert [each.tobytes() for each in results] == [expected.tobytes()] * 2


@pytest.mark.parametrize("preset", preset_names())
def test_every_length_from_zero(preset):
    spec = Spec.load(preset)
    front_end, samples = FrontEnd(spec), np.random.default_rng(0).integers(-9000, 9000, 3000, np.int16)
    for length in range(spec.frame_samples + spec.hop_samples + 2):
        features = front_end(samples[:length])
        assert features.shape == (spec.num_frames(length), spec.dims)
        assert np.isfinite(features[:8]).all()


@pytest.mark.parametrize("preset", preset_names())
def test_presets_match_the_reference(preset):
    spec, samples = Spec.load(preset), np.random.default_rng(1).integers(-9000, 9000, 9000, np.int16)
    np.testing.assert_allclose(FrontEnd(spec)(samples), reference.features(spec, samples / 32768), rtol=0, atol=2e-3)


@given(frame_specs())
def test_tables_match_the_reference(spec):
    np.testing.assert_allclose(tables.window(spec), reference.window(spec), rtol=0, atol=1e-13)
    np.testing.assert_allclose(tables.mel_filters(spec), reference.mel_filters(spec), rtol=0, atol=1e-11)
