"""FrontEnd: a spec, ready to turn samples into features."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from prep.errors import ClipError, Reason, UsageError
from prep.frontend import finish, kernel, rows
from prep.frontend.plan import make_plan
from prep.simd.lanes import WIDTH
from prep.spec import Spec, framing

_NO_FLOATS, _NO_INTS = np.empty(0, np.float32), np.empty(0, np.int16)
_FLOAT32, _INT16 = _NO_FLOATS.dtype, _NO_INTS.dtype


class FrontEnd:
    """Samples -> [frames, dims] float32, with the same bits on any CPU. One may serve several threads at once."""

    def __init__(self, spec: Spec | str) -> None:
        self.spec = spec = Spec.load(spec)
        self._plan = make_plan(spec)
        self._columns = spec.n_mels + (spec.energy != "none")
        self._start = framing.edge_rule(spec)[0]
        self._max_samples = math.inf if spec.max_samples is None else spec.max_samples
        self._last_stage = kernel.MEL if spec.noise_subtraction else kernel.LOG_MEL
        self._later_stages = finish.later_stages(spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrontEnd, (self.spec,)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The features of 1-D samples at the spec's rate: floats in [-1, 1], or int16. Too few give no rows."""
        samples = _checked(samples)
        kept, computed = self._count_frames(len(samples))
        if not kept:
            return np.empty((0, self.spec.dims), np.float32)
        out = np.empty((max(kept, computed) + kernel.SLACK_ROWS, self._columns), np.float32)
        peak = self._run(samples, 0, len(samples), 0, computed, self._last_stage, out)
        return self._finish(out, len(samples), kept, computed, peak)

    def compact(self, samples: np.ndarray) -> tuple[np.ndarray, float]:
        """For a spec with `padded_frames`: the rows that the audio reaches, and the value that fills all others.

        Where the audio reaches every row, that value is what a row of silence would hold.
        """
        spec, samples = self.spec, _checked(samples)
        if spec.padded_frames is None:
            raise UsageError("only a spec that pads the audio to a fixed length has a compact form: call the front end")
        kept, computed = self._count_frames(len(samples))
        real = self._real_frames(len(samples)) if kept else 0
        out = np.empty((real + 1 + kernel.SLACK_ROWS, self._columns), np.float32)
        peak = self._run(samples, 0, len(samples), 0, computed, self._last_stage, out)
        if computed == real:
            self._run(_NO_FLOATS, 0, 1, 0, 1, self._last_stage, out[real:])
        self._limit_range(out[: real + 1], len(samples), peak)
        return out[:real], float(out[real, 0])

    def from_blocks(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """The features of the blocks joined, bit for bit, holding little audio at a time. A block may be reused."""
        spec = self.spec
        margin = spec.frame_samples + spec.hop_samples + 1  # as far back as a reflection at the end can reach
        out = np.empty((0, self._columns), np.float32)
        held, origin, done, peak = _NO_INTS, 0, 0, -math.inf
        for block in map(_checked, blocks):
            if not len(block):
                continue
            if len(held) and block.dtype != held.dtype:
                raise UsageError(f"blocks of {held.dtype} and of {block.dtype} samples are mixed: give one type")
            held = np.concatenate([held, block]) if len(held) else block
            length = origin + len(held)
            self._refuse_long(length)
            ready = (length - margin - self._start - spec.frame_samples) // spec.hop_samples  # wherever the clip ends
            if ready > done:
                _grow(out, ready)
                peak = max(peak, self._run(held, origin, length, done, ready - done, self._last_stage, out[done:]))
                done = ready
            keep_from = max(origin, min(self._start + done * spec.hop_samples, length) - margin)
            held, origin = held[keep_from - origin :].copy(), keep_from
        length = origin + len(held)
        kept, computed = self._count_frames(length)
        if not kept:
            return np.empty((0, spec.dims), np.float32)
        out.resize((max(kept, computed) + kernel.SLACK_ROWS, self._columns), refcheck=False)
        peak = max(peak, self._run(held, origin, length, done, computed - done, self._last_stage, out[done:]))
        return self._finish(out, length, kept, computed, peak)

    def stages(self, samples: np.ndarray, frame: int = 0) -> dict[str, np.ndarray]:
        """One frame on its way through the kernel, which is stopped after each step.

        `windowed` has frame_samples values, `power` the n_fft // 2 + 1 bins of the spec's `spectrum`, and `mel` and
        `log_mel` n_mels values. `log_mel` has the guard, offset and divisor, but nothing that needs the whole clip.
        """
        spec, plan, samples = self.spec, self._plan, _checked(samples)
        frames = framing.kept_frames(spec, len(samples))
        if not 0 <= frame < frames:
            fix = f"choose one from 0 to {frames - 1}" if frames else "it is too short for any"
            raise UsageError(f"the clip has no frame {frame}: {fix}")
        scratch = np.empty(plan.scratch_floats + WIDTH, np.float32)
        scratch = scratch[-scratch.ctypes.data % 64 // 4 :]  # aligned already, so the kernel starts at its start
        work, out = scratch[plan.record["work"][0] :], np.empty((1 + kernel.SLACK_ROWS, self._columns), np.float32)
        readers = {
            "windowed": lambda: 2 * work[: spec.frame_samples * WIDTH : WIDTH],
            "power": lambda: work[plan.bin_offsets] * plan.record["spectrum_gain"],
            "mel": lambda: finish.mel_columns(spec, out)[0].copy(),
            "log_mel": lambda: finish.mel_columns(spec, out)[0].copy(),
        }
        stages = {}
        for stage, (name, read) in enumerate(readers.items(), kernel.WINDOWED):
            self._run(samples, 0, len(samples), frame, 1, stage, out, scratch)
            stages[name] = read()
        return stages

    def _refuse_long(self, length: int) -> None:
        if length > self._max_samples:
            limit_s = self._max_samples / self.spec.sample_rate
            raise ClipError(Reason.TOO_LONG, f"the spec takes at most {limit_s:g} s: cut the audio into shorter clips")

    def _count_frames(self, length: int) -> tuple[int, int]:
        """(frames to keep, frames to compute). Of the frames of padding alone, one stands for all."""
        spec = self.spec
        self._refuse_long(length)
        kept = framing.kept_frames(spec, length)
        if not framing.stacked_rows(spec, kept):
            return 0, 0
        if spec.pad == "none":
            return kept, kept
        padded = framing.frames_in(spec, framing.padded_samples(spec, length))
        return kept, padded if spec.dither else min(self._real_frames(length) + 1, padded)

    def _real_frames(self, length: int) -> int:
        """The frames of a padded clip up to the last that its audio reaches."""
        spec = self.spec
        padded = framing.padded_samples(spec, length)
        frames = framing.frames_in(spec, padded)
        reach = length + bool(spec.preemphasis)
        last_sample = self._start + (frames - 1) * spec.hop_samples + spec.frame_samples - 1
        if spec.fill != "zero" and 2 * padded - 2 - last_sample < reach:  # the end reflects the audio back
            return frames
        return min(frames, max(-((self._start - reach) // spec.hop_samples), 0))

    def _run(
        self,
        samples: np.ndarray,
        origin: int,
        length: int,
        first_frame: int,
        frames: int,
        last_stage: int,
        out: np.ndarray,
        scratch: np.ndarray | None = None,
    ) -> float:
        record, floats, ints, scratch_floats, _ = self._plan
        audio = (samples, _NO_INTS) if samples.itemsize == 4 else (_NO_FLOATS, samples)
        padded = framing.padded_samples(self.spec, length)
        if scratch is None:
            scratch = np.empty(scratch_floats, np.float32)
        peak = kernel.log_mel(
            record, floats, ints, *audio, origin, padded, first_frame, frames, last_stage, scratch, out
        )
        if math.isnan(peak):
            raise ClipError(Reason.NON_FINITE, "the samples hold NaN, infinity or values far outside [-1, 1]")
        return peak

    def _limit_range(self, frames: np.ndarray, length: int, peak: float) -> None:
        """Subtract the noise if the spec asks for it, then raise all values to within `dynamic_range` of the peak."""
        spec = self.spec
        if spec.noise_subtraction:
            whole_frames = min(max(framing.frames_in(spec, length), 1), len(frames))  # padding is not noise
            peak = finish.subtract_noise(spec, self._plan, frames, whole_frames)
        if spec.dynamic_range is not None:
            rows.raise_to(frames, spec.energy == "first", spec.n_mels, peak - spec.dynamic_range / spec.divisor)

    def _finish(self, out: np.ndarray, length: int, kept: int, computed: int, peak: float) -> np.ndarray:
        self._limit_range(out[:computed], length, peak)
        if kept > computed:
            out[computed:kept] = out[computed - 1]
        features = out[:kept]
        for stage in self._later_stages:
            features = stage(features)
        return features


def _checked(samples: Any) -> np.ndarray:
    """`samples` as contiguous float32 or int16."""
    array = np.asarray(samples, order="C")
    if array.ndim != 1:
        raise UsageError(f"samples must be 1-D, not of shape {array.shape}: choose a channel, or use prep.load_audio")
    if array.dtype is _INT16 or array.dtype is _FLOAT32:
        return array
    if array.dtype.kind != "f" and array.dtype.name != "int16":
        raise UsageError(f"samples must be int16 or floats in [-1, 1], not {array.dtype}: divide them by full scale")
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int16, copy=False)


def _grow(out: np.ndarray, frames: int) -> None:
    """Make room in place: the allocator remaps a large array instead of copying it."""
    if frames + kernel.SLACK_ROWS > len(out):
        out.resize((frames + frames // 64 + kernel.SLACK_ROWS, out.shape[1]), refcheck=False)
