"""Any spec's features in plain float64 NumPy, one step a line. It shares no code with prep.frontend."""

import numpy as np


def window(spec):
    angle = 2 * np.pi * np.arange(spec.frame_samples) / (spec.frame_samples - (0 if spec.window_periodic else 1))
    return {
        "hann": 0.5 - 0.5 * np.cos(angle),
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "povey": (0.5 - 0.5 * np.cos(angle)) ** 0.85,
        "blackman": 0.42 - 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle),
        "sine": np.sin(angle / 2),
        "rectangular": np.ones_like(angle),
    }[spec.window]


def mel_filters(spec):
    def to_mel(hz):
        if spec.mel_scale == "htk":
            return 2595 * np.log10(1 + hz / 700)
        return np.where(hz < 1000, 3 * hz / 200, 15 + 27 * np.log(np.maximum(hz, 1) / 1000) / np.log(6.4))

    mels = np.linspace(to_mel(spec.fmin), to_mel(spec.fmax_hz), spec.n_mels + 2)
    if spec.mel_scale == "htk":
        hz = 700 * (10 ** (mels / 2595) - 1)
    else:
        hz = np.where(mels < 15, 200 * mels / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hz[[0, -1]] = spec.fmin, spec.fmax_hz
    bins = np.arange(spec.n_fft // 2 + 1)
    edges, at = {
        "hz": (hz, bins * spec.sample_rate / spec.n_fft),
        "mel": (to_mel(hz), to_mel(bins * spec.sample_rate / spec.n_fft)),
        "bin": (np.floor((spec.n_fft + 1) * hz / spec.sample_rate), bins),
    }[spec.triangles]
    filters = np.zeros((spec.n_mels, len(bins)))
    for m, (left, peak, right) in enumerate(zip(edges, edges[1:], edges[2:], strict=False)):
        rising, falling = (left <= at) & (at < peak), (peak <= at) & (at < right)
        filters[m, rising] = (at[rising] - left) / (peak - left)
        filters[m, falling] = (right - at[falling]) / (right - peak)
    return filters * 2 / (hz[2:] - hz[:-2])[:, None] if spec.mel_norm == "area" else filters


def start_and_count(spec, n):
    length, hop, size = spec.frame_samples, spec.hop_samples, spec.n_fft
    inset, centre, same = (size - length) // 2, size // 2, (size - hop) // 2
    start, count = {
        "snip": (0, 1 + (n - length) // hop),
        "snip+1": (0, 1 + (n - length - 1) // hop),
        "ceil": (0, 1 + int(np.ceil(max(n - length, 0) / hop))),
        "centre": (inset - centre, 1 + (n + 2 * centre - size) // hop),
        "centre-1": (inset - centre, (n + 2 * centre - size) // hop),
        "half-hop": (hop // 2 - length // 2, (n + hop // 2) // hop),
        "half-overlap": (-((length - hop) // 2), (n + hop // 2) // hop),
        "same": (inset - same, 1 + (n + 2 * same - size) // hop),
        "semi": (-(length // 2), 1 + (n + length // 2 - length - 1) // hop),
    }[spec.edge]
    return start, max(count, 0)


def cut_frames(spec, samples):
    n, wanted = len(samples), spec.pad_samples
    zeros = {"none": 0, "to-length": wanted - n, "at-least": wanted - n, "to-multiple": -n % max(wanted, 1)}
    signal = np.pad(samples * spec.scale, (0, max(zeros.get(spec.pad, wanted), 0)))
    if spec.preemphasis_over == "signal":
        signal = signal - spec.preemphasis * np.concatenate([[0], signal[:-1]])
    start, count = start_and_count(spec, len(signal))
    margin = 2 * (spec.n_fft + spec.hop_samples)
    filled = np.pad(signal, margin, {"zero": "constant", "reflect": "reflect", "mirror": "symmetric"}[spec.fill])
    return filled[margin + start + spec.hop_samples * np.arange(count)[:, None] + np.arange(spec.frame_samples)]


def stages(spec, samples):
    """Every frame after each step that needs no other frame. `samples` lie in [-1, 1]; dither is left out."""
    frames = cut_frames(spec, np.asarray(samples, np.float64))
    if spec.remove_dc:
        frames = frames - frames.mean(axis=1, keepdims=True)
    raw_energy = (frames**2).sum(axis=1)
    if spec.preemphasis_over == "frame":
        frames = frames - spec.preemphasis * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
    windowed = frames * window(spec)
    power = np.abs(np.fft.rfft(windowed, spec.n_fft)) ** 2
    power = {"power": power, "periodogram": power / spec.n_fft, "magnitude": np.sqrt(power + spec.magnitude_epsilon)}
    power = power[spec.spectrum]
    energy = {"raw": raw_energy, "windowed": (windowed**2).sum(axis=1), "spectrum": power.sum(axis=1)}
    mel = power @ mel_filters(spec).T
    log_mel = (take_log(spec, mel) + spec.offset) / spec.divisor
    return {"windowed": windowed, "power": power, "mel": mel, "log_mel": log_mel, "energy": energy[spec.energy_source]}


def take_log(spec, mel):
    if spec.log == "none":
        return mel
    epsilon = spec.log_epsilon
    guarded = {"floor": np.maximum(mel, epsilon), "add": mel + epsilon, "if-zero": np.where(mel == 0, epsilon, mel)}
    return np.log(guarded[spec.log_guard]) * {"ln": 1, "log10": 1 / np.log(10), "db": 10 / np.log(10)}[spec.log]


def slopes(values, reach):
    padded = np.pad(values, ((reach, reach), (0, 0)), "edge")
    steps = np.arange(-reach, reach + 1)
    return sum(n * padded[reach + n :][: len(values)] for n in steps) / (steps**2).sum()


def features(spec, samples):
    nothing = np.zeros((0, spec.dims))
    if not len(samples):
        return nothing
    steps = stages(spec, samples)
    mel, unpadded = steps["mel"], start_and_count(spec, len(samples))[1]
    if not len(mel) or (spec.pad == "append-then-drop" and not unpadded):
        return nothing
    if spec.noise_subtraction:
        heard = mel[: max(unpadded, 1)]
        quietest = np.argsort(heard.sum(axis=1), kind="stable")[: max(1, round(spec.noise_share * len(heard)))]
        mel = np.maximum(mel - spec.noise_subtraction * heard[quietest].mean(axis=0), spec.noise_keep * mel)
    y = take_log(spec, mel)
    if spec.dynamic_range is not None:
        y = np.maximum(y, y.max() - spec.dynamic_range)
    y = (y + spec.offset) / spec.divisor
    if spec.n_mfcc:
        order = np.arange(spec.n_mfcc)
        dct = np.cos(np.pi / spec.n_mels * np.outer(np.arange(spec.n_mels) + 0.5, order))
        y = y @ dct * np.sqrt(np.where(order, 2, 1) / spec.n_mels)
        if spec.lifter:
            y *= 1 + spec.lifter / 2 * np.sin(np.pi * order / spec.lifter)
    if spec.energy != "none":
        energy, rest = np.log(np.maximum(steps["energy"], spec.energy_floor)), y[:, 1:] if spec.n_mfcc else y
        y = np.column_stack([energy, rest] if spec.energy == "first" else [rest, energy])
    if spec.pad == "append-then-drop":
        y = y[:unpadded]
    if spec.normalize != "none":
        y = y - y[0]  # so that a constant column has a mean of exactly zero
        y = y - y.mean(axis=0)
        variance, epsilon = (y**2).sum(axis=0) / max(len(y) - spec.normalize_ddof, 1), spec.normalize_epsilon
        spread = {"mean": 1, "mean-std": np.sqrt(variance) + epsilon, "mean-var": np.sqrt(variance + epsilon)}
        y = y / np.where(spread[spec.normalize] > 0, spread[spec.normalize], 1)
    orders = [y]
    for _ in range(spec.deltas):
        orders.append(slopes(orders[-1], spec.delta_window))
    y = np.hstack(orders)
    if spec.stack_edge == "repeat":
        firsts = np.arange(0, len(y), spec.stride) - (spec.stack - 1) // 2
    else:
        firsts = np.arange(0, len(y) - spec.stack + 1, spec.stride)
    if not len(firsts):
        return nothing
    y = y[np.clip(firsts[:, None] + np.arange(spec.stack), 0, len(y) - 1)].reshape(len(firsts), -1)
    if spec.pad_frames:
        y = np.pad(y, ((0, spec.pad_frames - len(y)), (0, 0)), constant_values=spec.offset / spec.divisor)
    return (y + spec.cmvn_shift) * spec.cmvn_scale if spec.cmvn_shift else y
