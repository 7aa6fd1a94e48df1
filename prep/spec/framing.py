"""Where frames lie in a clip, and how many there are."""

from prep.spec.settings import Settings


def padded_samples(spec: Settings, num_samples: int) -> int:
    """The length of a clip with the zeros that the spec appends."""
    match spec.pad:
        case "none":
            return num_samples
        case "to-length" | "at-least":
            return max(num_samples, spec.pad_samples)
        case "to-multiple":
            return num_samples + -num_samples % spec.pad_samples
        case "append" | "append-then-drop":
            return num_samples + spec.pad_samples


def edge_rule(spec: Settings) -> tuple[int, int]:
    """(start, lead): frame t begins at sample start + t * hop, and N samples give (N + lead) // hop frames."""
    length, hop, n_fft = spec.frame_samples, spec.hop_samples, spec.n_fft
    inset = (n_fft - length) // 2  # of a window that is centred in the FFT
    match spec.edge:
        case "snip":
            return 0, hop - length
        case "snip+1":
            return 0, hop - length - 1
        case "ceil":
            return 0, 2 * hop - length - 1
        case "centre":
            return inset - n_fft // 2, hop - n_fft % 2
        case "centre-1":
            return inset - n_fft // 2, -(n_fft % 2)
        case "half-hop":
            return hop // 2 - length // 2, hop // 2
        case "half-overlap":
            return -((length - hop) // 2), hop // 2
        case "same":
            return inset - (n_fft - hop) // 2, -((n_fft - hop) % 2)
        case "semi":
            return -(length // 2), hop + length // 2 - length - 1


def frames_in(spec: Settings, num_samples: int) -> int:
    """The frames that the edge rule cuts from a signal."""
    fewest = int(spec.edge == "ceil")
    return max((num_samples + edge_rule(spec)[1]) // spec.hop_samples, fewest) if num_samples > 0 else 0


def kept_frames(spec: Settings, num_samples: int) -> int:
    """The frames of a clip, before stacking. No padding makes frames of no audio."""
    if spec.pad in ("none", "append-then-drop") or num_samples <= 0:
        return frames_in(spec, num_samples)
    return frames_in(spec, padded_samples(spec, num_samples))


def stacked_rows(spec: Settings, frames: int) -> int:
    needed = spec.stack if spec.stack_edge == "drop" else 1
    return max((frames - needed) // spec.stride + 1, 0)
