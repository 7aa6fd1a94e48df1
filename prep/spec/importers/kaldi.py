"""The --config file of compute-fbank-feats or compute-mfcc-feats, and the options that Kaldi's ports share."""

import re
import struct
from typing import Any

from prep.errors import UsageError
from prep.spec.importers.options import Options, power_of_two
from prep.spec.model import Spec

WINDOWS = {"hanning": "hann"} | {name: name for name in ("hamming", "povey", "rectangular", "blackman", "sine")}
FLOAT_EPSILON = 2.0**-23

_OPTION = re.compile(r"""\s*(--\w[\w-]*)(?:\s*=\s*|\s+|$)(?!--)["']?([^\s"']*)["']?|\s*(--\w[\w-]*)""")
_OWN_OPTIONS = {"mfcc": ("num_ceps", "cepstral_lifter"), "fbank": ("use_log_fbank", "use_power")}


def parse(text: str) -> Options:
    """As in Kaldi, # starts a comment, a bare option is true, and the last of two values counts."""
    given = {}
    for number, line in enumerate(text.splitlines(), 1):
        line, position = line.partition("#")[0].rstrip().removesuffix("\\").rstrip(), 0
        while position < len(line):
            if not (match := _OPTION.match(line, position)):
                raise UsageError(f"line {number} is not a Kaldi option: write --name=value, not {line.strip()[:60]!r}")
            given[(match[1] or match[3]).lower().replace("_", "-")] = match[2] or ""
            position = match.end()
    return Options(given)


def find_kind(options: Options, file_name: str) -> tuple[str, str]:
    """(fbank or mfcc, why): the file does not say which program reads it."""
    for kind, names in _OWN_OPTIONS.items():
        if own := [name for name in names if name in options]:
            return kind, f"it sets --{own[0].replace('_', '-')}"
    named = set(re.findall("mfcc|fbank|plp|pitch|spectrogram", file_name.lower()))
    if named in ({"mfcc"}, {"fbank"}):
        return named.pop(), "of its name"
    if "num_mel_bins" in options and not named:
        return "fbank", "it sets --num-mel-bins and no --num-ceps; if it is for MFCC, give --kind mfcc"
    raise UsageError("nothing shows which Kaldi program reads this file: give --kind fbank or --kind mfcc")


def read(options: Options, kind: str) -> Spec:
    options.ignore("output_format write_utt2dur verbose print_args debug_mel max_feature_vectors")
    options.only("min_duration", 0.0, "a spec drops no clips; delete the option, and filter the clips in the build")
    options.only("vtln_map", "", "melprep has no VTLN")
    options.ignore("utt2spk")  # read only with a VTLN map
    if options.take("allow_downsample", False) | options.take("allow_upsample", False):
        options.notes.append("Audio at another rate goes through FFmpeg's resampler, which is not Kaldi's.")
    rate, channel = options.take("sample_frequency", 16000), options.take("channel", -1)
    lengths_ms = options.take("frame_length", 25.0), options.take("frame_shift", 10.0)
    frame, hop = (samples_in(ms, rate) for ms in lengths_ms)
    return Spec.load("kaldi-fbank-80").replace(
        **frame_settings(options, rate, frame, hop, snip_edges=True),
        **band_settings(options, rate, options.take("num_mel_bins", 23), high_freq=0.0),
        **output_settings(options, kind, use_energy=kind == "mfcc", energy_floor=0.0),
        channel=None if channel == -1 else channel,
        dither=options.take("dither", 1.0),
        preemphasis=options.take("preemphasis_coefficient", 0.97),
        normalize="mean" if options.take("subtract_mean", False) else "none",
    )


def samples_in(milliseconds: float, rate: int) -> int:
    """Kaldi holds the length in a float32, and truncates the product."""
    return int(rate * 0.001 * struct.unpack("f", struct.pack("f", milliseconds))[0])


def frame_settings(options: Options, rate: int, frame: int, hop: int, snip_edges: bool) -> dict[str, Any]:
    window = options.choose("window_type", "povey", WINDOWS)
    if abs(options.take("blackman_coeff", 0.42) - 0.42) > 1e-7 and window == "blackman":
        options.refuse("blackman_coeff", "melprep's Blackman window has 0.42")
    return {
        "sample_rate": rate,
        "frame_samples": frame,
        "hop_samples": hop,
        "edge": "snip" if options.take("snip_edges", snip_edges) else "half-hop",
        "fill": "mirror",
        "remove_dc": options.take("remove_dc_offset", True),
        "window": window,
        "n_fft": power_of_two(frame) if options.take("round_to_power_of_two", True) else frame,
    }


def band_settings(options: Options, rate: int, n_mels: int, high_freq: float) -> dict[str, Any]:
    options.only("vtln_warp", 1.0, "melprep has no VTLN")
    options.ignore("vtln_low vtln_high")  # they act only with a warp
    high_freq = options.take("high_freq", high_freq)
    fmax = high_freq if high_freq > 0 else rate / 2 + high_freq
    if not 0 < fmax <= rate / 2:
        options.refuse("high_freq", f"it must lie between 0 Hz and half the sample rate of {rate}")
    return {"n_mels": n_mels, "fmin": options.take("low_freq", 20.0), "fmax": fmax}


def output_settings(options: Options, kind: str, use_energy: bool, energy_floor: float) -> dict[str, Any]:
    use_energy, htk_order = options.take("use_energy", use_energy), options.take("htk_compat", False)
    settings = {
        "energy": ("last" if htk_order else "first") if use_energy else "none",
        "energy_source": "raw" if options.take("raw_energy", True) else "windowed",
        "energy_floor": max(options.take("energy_floor", energy_floor), FLOAT_EPSILON),
    }
    if kind == "fbank":
        spectrum = "power" if options.take("use_power", True) else "magnitude"
        return settings | {"spectrum": spectrum, "log": "ln" if options.take("use_log_fbank", True) else "none"}
    if htk_order and not use_energy:
        options.refuse("htk_compat", "melprep puts only the energy last, not c0; it needs use-energy")
    if (n_mfcc := options.take("num_ceps", 13)) < 1:
        options.refuse("num_ceps", "an MFCC has at least one coefficient")
    return settings | {"n_mfcc": n_mfcc, "lifter": options.take("cepstral_lifter", 22.0)}
