"""The YAML file of a lhotse feature extractor. Its Kaldi-like extractors take samples in [-1, 1], unlike Kaldi."""

from typing import Any

from prep.errors import UsageError
from prep.spec.importers import kaldi
from prep.spec.importers.options import Options
from prep.spec.model import Spec

_EPSILON = 1e-10
_HIGH_FREQ = -400.0


def read(table: dict[str, Any], sample_rate: int | None) -> tuple[Spec, Options]:
    """`sample_rate` serves the extractors that take theirs from each recording."""
    groups = [table.pop(name) for name in ("frame_opts", "mel_opts") if isinstance(table.get(name), dict)]
    options = Options({key: value for group in (table, *groups) for key, value in group.items()})
    options.ignore("device")
    name = options.take("feature_type", "")
    match name.rpartition("-")[::2]:
        case "kaldi", ("fbank" | "mfcc") as kind:
            return _own(options, kind), options
        case "kaldifeat", ("fbank" | "mfcc") as kind:
            return _kaldifeat(options, kind), options
        case "", ("fbank" | "mfcc") as kind:
            if sample_rate is None:
                raise UsageError(f"lhotse's {name} takes its sample rate from each recording: give --sample-rate")
            return _torchaudio(options, kind, sample_rate), options
        case "whisper", "fbank":
            options.notes.append("lhotse may append one row of zeros to a clip; this spec does not.")
            return Spec.load("whisper-80").replace(n_mels=options.take("num_filters", 80)), options
        case "librosa", "fbank":
            return _librosa(options), options
    raise UsageError(f"cannot honour feature_type = {name}: melprep imports lhotse's fbank and MFCC extractors")


def _kaldi_like(options: Options, kind: str, rate: int, frame: int, hop: int, n_mels: int) -> dict[str, Any]:
    return {
        **kaldi.frame_settings(options, rate, frame, hop, snip_edges=False),
        **kaldi.band_settings(options, rate, n_mels, _HIGH_FREQ),
        **kaldi.output_settings(options, kind, use_energy=False, energy_floor=_EPSILON),
        "dither": options.take("dither", 0.0),
    }


def _usual_bands(kind: str) -> int:
    return 80 if kind == "fbank" else 23


def _own(options: Options, kind: str) -> Spec:
    options.only("torchaudio_compatible_mel_scale", True, "that older bank puts its bins at the wrong frequencies")
    if options.take("norm_filters", False):
        options.notes.append("norm_filters has no effect in lhotse with torchaudio_compatible_mel_scale, nor here.")
    rate = options.take("sampling_rate", 16000)
    frame, hop = int(options.take("frame_length", 0.025) * rate), int(options.take("frame_shift", 0.01) * rate)
    n_mels = options.take("num_filters", _usual_bands(kind))
    n_mels = options.take("num_mel_bins", None, int | None) or n_mels
    settings = _kaldi_like(options, kind, rate, frame, hop, n_mels)
    if settings["edge"] == "half-hop":
        settings["edge"] = "half-overlap"
    settings |= {
        "preemphasis": options.take("preemph_coeff", 0.97),
        "window_periodic": settings["window"] == "blackman",
        "spectrum": "magnitude" if options.take("use_fft_mag", False) else "power",
        "energy_floor": max(options.take("energy_floor", _EPSILON), 1e-15),
    }
    return Spec.load("lhotse-fbank").replace(**settings)


def _torchaudio(options: Options, kind: str, rate: int) -> Spec:
    options.only("min_duration", 0.0, "a spec drops no clips; set it to 0, and filter the clips in the build")
    lengths_s = options.take("frame_length", 0.025), options.take("frame_shift", 0.01)
    frame, hop = (int(rate * (seconds * 1000.0) * 0.001) for seconds in lengths_s)
    settings = _kaldi_like(options, kind, rate, frame, hop, options.take("num_mel_bins", _usual_bands(kind)))
    return Spec.load("lhotse-fbank").replace(**settings, preemphasis=options.take("preemphasis_coefficient", 0.97))


def _kaldifeat(options: Options, kind: str) -> Spec:
    options.ignore("chunk_size debug_mel")
    options.only("htk_mode", False, "melprep has no such filters")
    rate = options.take("samp_freq", 16000)
    lengths_ms = options.take("frame_length_ms", 25.0), options.take("frame_shift_ms", 10.0)
    frame, hop = (kaldi.samples_in(ms, rate) for ms in lengths_ms)
    settings = _kaldi_like(options, kind, rate, frame, hop, options.take("num_bins", _usual_bands(kind)))
    return Spec.load("lhotse-fbank").replace(**settings, preemphasis=options.take("preemph_coeff", 0.97))


def _librosa(options: Options) -> Spec:
    options.notes.append("lhotse drops the last row of some clips; this spec keeps it.")
    n_fft = options.take("fft_size", 1024)
    windows = {"boxcar": "rectangular"} | {name: name for name in ("hann", "hamming", "blackman")}
    return Spec.load("librosa-mel").replace(
        sample_rate=options.take("sampling_rate", 22050),
        frame_samples=options.take("win_length", None, int | None) or n_fft,
        hop_samples=options.take("hop_size", 256),
        fill="reflect",
        window=options.choose("window", "hann", windows),
        n_fft=n_fft,
        spectrum="magnitude",
        n_mels=options.take("num_mel_bins", 80),
        fmin=options.take("fmin", 80.0, float | None) or 0,
        fmax=options.take("fmax", 7600.0, float | None) or "nyquist",
        log="log10",
        dynamic_range=None,
    )
