"""Each stage of a front end for one clip, and the first stage at which another front end parts from it."""

from typing import Any, NamedTuple

from prep.analysis.align.compare import Comparison, compare, lay_out, possible_causes
from prep.analysis.align.stages import Stages, compute_stages, load_stages
from prep.analysis.closeness import TOLERANCE
from prep.errors import UsageError
from prep.spec import Spec


class Alignment(NamedTuple):
    frame: int
    ours: Stages
    theirs: Stages | None
    comparisons: list[Comparison]
    causes: list[str]  # the settings that can cause the first divergence
    differences: dict[str, tuple[Any, Any]] | None  # against a spec: {setting: (ours, theirs)}

    @property
    def first_divergence(self) -> Comparison | None:
        return next((comparison for comparison in self.comparisons if not comparison.agrees), None)


def align(
    audio: str, spec: Spec, against: str | None = None, frame: int | None = None, tolerance: float | None = None
) -> Alignment:
    """`against` is a preset, a spec file or an .npz of stages. `frame` defaults to the .npz's own, or else 0."""
    theirs, differences = None, None
    if against and against.lower().endswith(".npy"):
        raise UsageError("--against takes named stages: np.savez(path, features=...), or try `prep identify`")
    if against and against.lower().endswith(".npz"):
        theirs, their_frame = load_stages(against)
        if None not in (frame, their_frame) and frame != their_frame:
            raise UsageError(f"the .npz holds frame {their_frame}, not {frame}: leave out --frame")
        frame = their_frame if frame is None else frame
    frame = frame or 0
    ours = compute_stages(audio, spec, frame)
    if theirs:
        theirs = lay_out(theirs, ours, spec, frame)
    elif against:
        other = Spec.load(against)
        theirs, differences = compute_stages(audio, other, frame), spec.diff(other)
    comparisons = compare(ours, theirs or {}, spec, TOLERANCE if tolerance is None else tolerance)
    is_silent = not ours["windowed"].any()  # such a frame agrees whatever the settings, and so clears none
    telling = [each for each in comparisons if not (is_silent and each.agrees and each.stage != "samples")]
    causes = possible_causes(telling, None if differences is None else list(differences))
    return Alignment(frame, ours, theirs, comparisons, causes, differences)
