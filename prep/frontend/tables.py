"""The window, the mel filters and the DCT of a spec, in float64, with the same bits on every CPU."""

import math

import numpy as np

from prep.frontend.portable import cos_turns, exp, log, sin_turns
from prep.spec import Spec

_SLANEY_LOG_STEP = 0.06875177742094912  # ln(6.4) / 27


def window(spec: Spec) -> np.ndarray:
    """[frame_samples]"""
    turns = np.arange(spec.frame_samples) / (spec.frame_samples - (not spec.window_periodic))
    cos = cos_turns(turns)
    hann = 0.5 - 0.5 * cos
    match spec.window:
        case "hann":
            return hann
        case "hamming":
            return 0.54 - 0.46 * cos
        case "povey":
            return np.where(hann > 0, exp(0.85 * log(np.maximum(hann, 1e-300))), 0)
        case "blackman":
            return 0.42 - 0.5 * cos + 0.08 * cos_turns(2 * turns)
        case "sine":
            return sin_turns(turns / 2)
        case "rectangular":
            return np.ones_like(turns)


def mel_edges_hz(spec: Spec) -> np.ndarray:
    """[n_mels + 2]: filter m rises from edge m, peaks at edge m + 1 and falls to edge m + 2."""
    low, high = _to_mel(np.array([spec.fmin, spec.fmax_hz]), spec)
    mels = low + (high - low) * (np.arange(spec.n_mels + 2) / (spec.n_mels + 1))
    if spec.mel_scale == "htk":
        edges = 700 * (exp(mels / 1127) - 1)
    else:
        edges = np.where(mels < 15, mels * 200 / 3, 1000 * exp((mels - 15) * _SLANEY_LOG_STEP))
    edges[0], edges[-1] = spec.fmin, spec.fmax_hz  # a rounding error would give a bin on the limit a weight
    return edges


def mel_filters(spec: Spec) -> np.ndarray:
    """[n_mels, n_fft // 2 + 1]"""
    edges_hz = mel_edges_hz(spec)
    bins = np.arange(spec.n_fft // 2 + 1)
    bins_hz = bins * spec.sample_rate / spec.n_fft
    match spec.triangles:
        case "hz":
            edges, at = edges_hz, bins_hz
        case "mel":
            edges, at = np.split(_to_mel(np.concatenate([edges_hz, bins_hz]), spec), [len(edges_hz)])
        case "bin":
            edges, at = np.floor((spec.n_fft + 1) * edges_hz / spec.sample_rate), bins.astype(np.float64)
    # A bin between two edges lies on the rising side of one filter and the falling side of the one before.
    inside = (at >= edges[0]) & (at < edges[-1])
    bins, at = bins[inside], at[inside]
    below = np.searchsorted(edges, at, side="right") - 1
    width = edges[below + 1] - edges[below]
    filters = np.zeros((spec.n_mels + 2, len(inside)))
    filters[below + 1, bins] = (at - edges[below]) / width
    filters[below, bins] = (edges[below + 1] - at) / width
    if spec.mel_norm == "area":
        return filters[1:-1] * (2 / (edges_hz[2:] - edges_hz[:-2]))[:, None]
    return filters[1:-1]


def empty_filters(spec: Spec) -> list[int]:
    """The mel filters that no FFT bin falls in: their columns are constant."""
    return np.flatnonzero(~mel_filters(spec).any(axis=1)).tolist()


def dct_matrix(spec: Spec) -> np.ndarray:
    """[n_mels, n_mfcc]: the orthonormal DCT-II, times the lifter."""
    order = np.arange(spec.n_mfcc)
    turns = np.outer(2 * np.arange(spec.n_mels) + 1, order) / (4 * spec.n_mels)
    gain = np.where(order == 0, math.sqrt(1 / spec.n_mels), math.sqrt(2 / spec.n_mels))
    if spec.lifter:
        gain *= 1 + spec.lifter / 2 * sin_turns(order / (2 * max(spec.lifter, 1e-30)))
    return cos_turns(turns) * gain


def _to_mel(hz: np.ndarray, spec: Spec) -> np.ndarray:
    if spec.mel_scale == "htk":
        return 1127 * log(1 + hz / 700)
    return np.where(hz < 1000, hz * 3 / 200, 15 + log(np.maximum(hz, 1000) / 1000) / _SLANEY_LOG_STEP)
