"""Whole specs against the whole target. Of a long recording, a short stand-in serves until the last check."""

import functools
from itertools import product

import numpy as np

from prep.analysis.closeness import Gap, feature_gap
from prep.analysis.identify.evidence import Lines
from prep.analysis.identify.moves import Change
from prep.analysis.identify.shapes import Excerpt, changed
from prep.frontend import FrontEnd
from prep.spec import Spec, framing
from prep.spec.values import choices

_SHORT_S = 30
_HEAD_S = 10
_CUT_ROWS = 24  # at the end of a head, which its cut may reach
_CLEAR = 0.005  # noise explains an error only if some of the features stand this clear of it, and pin the spec down
_NO_PADDING = {"pad": "none", "pad_samples": 0, "pad_frames": 0}


class Trial:
    def __init__(self, excerpt: Excerpt, shape: Spec) -> None:
        self.target, self._shape = excerpt.target, shape
        self.samples = excerpt.audio.whole(shape.sample_rate)
        self.lowest = self.target.logs[: self.target.real_rows].min(axis=0)
        self._head_rows = max(excerpt.end_row, _HEAD_S * shape.sample_rate // shape.row_hop_samples)
        head = (self._head_rows + _CUT_ROWS) * shape.row_hop_samples
        self._is_long = len(self.samples) > max(_SHORT_S * shape.sample_rate, 2 * head)

    def has_rows(self, spec: Spec) -> bool:
        """Whether the spec gives as many rows as the target has, with or without those that look masked."""
        rows = spec.num_frames(len(self.samples[: spec.max_samples]))
        return rows > 0 and 0 <= self.target.rows - rows <= self.target.masked_rows

    def features(self, spec: Spec, whole: bool = False) -> np.ndarray:
        samples = self._stand_in if self._shortens(spec) and not whole else self.samples[: spec.max_samples]
        return FrontEnd(spec)(samples)

    def lines(self, spec: Spec) -> Lines:
        rows = self._head_rows if self._shortens(spec) else spec.num_frames(len(self.samples[: spec.max_samples]))
        return Lines(self.target, 0, min(rows, self.target.real_rows))

    def gap(self, spec: Spec, whole: bool = False) -> Gap:
        return feature_gap(*self.both(spec, whole), self.target.linear)

    def both(self, spec: Spec, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the spec's features and the target have in common."""
        ours, shortened = self.features(spec, whole), self._shortens(spec) and not whole
        rows = min(self._head_rows if shortened else len(ours), self.target.rows)
        ours, theirs = ours[:rows], self.target.values[:rows]
        if shortened and spec.normalize != "none":  # the stand-in has other moments than the recording
            ours = ours - ours.mean(axis=0)
            if spec.normalize != "mean":
                ours *= theirs.std(axis=0) / (ours.std(axis=0) + 1e-20)
            ours += theirs.mean(axis=0)
        return ours, theirs

    def framings(self, shape: Spec) -> list[Change]:
        """The edge rules, fills and paddings that give the target's rows, and its first and last ones best."""
        start = framing.edge_rule(shape)[0]
        edged = changed(shape, ({"edge": edge} for edge in choices("edge")))
        options = [
            {"edge": spec.edge, "fill": fill} | _NO_PADDING | padding
            for spec in edged
            if framing.edge_rule(spec)[0] == start
            for fill, padding in product(choices("fill"), self._paddings(spec))
        ]
        specs = list(dict.fromkeys(changed(shape, options)))
        fitting = [spec for spec in specs if self.has_rows(spec)]
        specs = fitting or [spec for spec in specs if spec.pad == "none" and not spec.pad_frames]
        scores = []
        for spec in specs:
            lines = self.lines(spec)
            scores.append(lines.fit(self.features(spec)[: lines.rows])[2])
        ranked = sorted(zip(scores, specs, strict=True), key=lambda pair: pair[0])
        best = [spec for score, spec in ranked if score <= 1.2 * ranked[0][0] + 1e-5]
        return [{name: getattr(spec, name) for name in ("edge", "fill", *_NO_PADDING)} for spec in best]

    def _paddings(self, spec: Spec) -> list[Change]:
        rows, hop = self.target.rows, spec.hop_samples
        paddings: list[Change] = [{}, {"pad": "append", "pad_samples": hop}]
        paddings.append({"pad": "append-then-drop", "pad_samples": 30 * spec.sample_rate})
        if self.target.real_rows < rows or abs(spec.num_frames(len(self.samples)) - rows) > 2:
            frames = (rows - 1) * spec.stride + (spec.stack if spec.stack_edge == "drop" else 1)
            least = frames * hop - framing.edge_rule(spec)[1]
            lengths = (least + -least % grid for grid in (spec.sample_rate // 10, hop))
            length = next(length for length in lengths if length < least + spec.row_hop_samples)
            paddings += [{"pad": "to-length", "pad_samples": length}, {"pad_frames": rows}]
        return paddings

    def _shortens(self, spec: Spec) -> bool:
        return self._is_long and spec.pad != "to-length" and not spec.pad_frames

    @functools.cached_property
    def _stand_in(self) -> np.ndarray:
        """The head, and behind it the frames with the highest value, from which a dynamic range is measured."""
        shape, hop = self._shape, self._shape.hop_samples
        parts = [self.samples[: (self._head_rows + _CUT_ROWS) * shape.row_hop_samples]]
        reach = 2 + shape.n_fft // hop
        for norm in choices("mel_norm"):
            bands = shape.replace(mel_norm=norm, n_mfcc=0, energy="none", deltas=0, stack=1, stride=1)
            loudest = int(FrontEnd(bands)(self.samples).argmax()) // shape.n_mels
            part = self.samples[max(loudest - 2 * reach, 0) * hop : (loudest + 2 * reach) * hop]
            fade = np.minimum(np.minimum(np.arange(len(part)), np.arange(len(part))[::-1]) / (reach * hop), 1)
            parts.append(np.pad((part * fade).astype(np.int16), (0, -len(part) % hop)))  # a jump could be louder
        return np.concatenate(parts)

    def dither_of(self, spec: Spec) -> float | None:
        """The dither that moves the spec's features as far as the target lies from them, in loud and quiet parts."""
        clean, theirs = self.both(spec)
        varied = clean > clean.min(axis=0)
        if varied.sum() < 500:
            return None
        loudness = np.broadcast_to(clean.mean(axis=1, keepdims=True), clean.shape) if spec.n_mfcc else clean
        columns = np.broadcast_to(np.arange(spec.dims) * 3 // spec.dims, clean.shape)
        groups = (3 * np.digitize(loudness, np.quantile(loudness[varied], [0.25, 0.5, 0.75])) + columns)[varied]
        counts = np.bincount(groups)
        used = counts >= 40

        def errors(features: np.ndarray) -> np.ndarray:
            """The typical one of each group, as a share of the columns' deviation."""
            shares = np.abs(features - clean) / (clean.std(axis=0) + 1e-20)
            return (np.bincount(groups, np.sqrt(shares[varied]))[used] / counts[used]) ** 2 + 1e-20

        seen, dither = errors(theirs), spec.scale / 32768
        if seen.min() > _CLEAR:
            return None
        for _ in range(3):
            ratios = seen / errors(self.both(spec.replace(dither=dither))[0])
            if ratios.min() > 0.7 and ratios.max() < 1.4:
                return dither
            dither = float(f"{dither * np.median(ratios):.1g}")
            if not 0.01 < dither * 32768 / spec.scale < 20:
                break
        return None
