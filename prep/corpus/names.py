"""What a file's name says: whether it is audio, and which split it belongs to."""

import re

_SOUND = """
    3ga 8svx aa3 aac ac3 adts adx aif aifc aiff alac amr ape au awb bwf caf dff dsf dts dtshd eac3 ec3 flac g722 gsm
    ircam latm loas m2a m4a m4b m4r mka mlp mp1 mp2 mp3 mpa mpc mpga nist oga ogg oma opus qcp qoa ra rf64 sf shn snd
    sox sph spx tak thd tta voc vqf w64 wav wave weba wma wv wv1 wv2 xwma
"""
_VIDEO = """
    3g2 3gp 3gpp asf avi divx dv f4a f4v flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf nut ogm ogv ogx qt rm rmvb ts vob
    webm wmv wtv
"""
AUDIO_SUFFIXES = frozenset("." + suffix for suffix in (_SOUND + _VIDEO).split())
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
SHARD_SUFFIXES = (*TAR_SUFFIXES, ".parquet")

_SPLIT_WORD = r"(?:train(?:ing)?|dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?|test(?:ing)?|eval(?:uation)?)\d*"
_SPLIT_FOLDER = re.compile(rf"{_SPLIT_WORD}(?:[-_.][\w.-]+)?")
_SPLIT_IN_NAME = re.compile(rf"(?:^|[-_. ])({_SPLIT_WORD}(?:[-_.][\w.-]+)?)(?:$| )")
_SHARD_NUMBER = re.compile(r"[-_.]?\d+-of-\d+.*|[-_.](?:0\d*|\d{4,})$")
_ANY_NUMBER = re.compile(r"(?<!clean)(?<!other)[-_.]\d+$|(?<=[a-z])\d+$")  # LibriSpeech's 100 and 500 are hours
_LISTING_WORD = re.compile(r"[-_.](?:manifests?|filelist|files|list|metadata|cuts|recordings|supervisions|data|set)\b")


def suffix_of(name: str) -> str:
    """The extension in lower case, with its dot."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") + 1 else ""


def is_audio(name: str) -> bool:
    """Whether a file name is that of audio or video, and not of the `._` companion that macOS writes."""
    return name[name.rfind(".") :].lower() in AUDIO_SUFFIXES and not name.startswith("._")


def is_shard(name: str) -> bool:
    return name.lower().endswith(SHARD_SUFFIXES) and not name.startswith("._")


def is_gzipped(path: str) -> bool:
    return path.partition("?")[0].lower().endswith((".gz", ".tgz"))


def without_audio_suffix(path: str) -> str:
    dot = path.rfind(".")
    return path[:dot] if dot and path[dot:].lower() in AUDIO_SUFFIXES else path


def stem_of(name: str) -> str:
    """A listing's or shard's name without its extensions: "train" for "train.jsonl.gz"."""
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name[: len(name) - len(suffix_of(name))]


def split_of_folder(path: str) -> str | None:
    """The first folder of a relative path that is named like a split, such as "train-clean-100"."""
    return next((part for part in path.lower().split("/") if _SPLIT_FOLDER.fullmatch(part)), None)


def split_of_file(name: str) -> str | None:
    """The split in the name of a listing or shard: "dev-other" for "libri_cuts_dev-other.jsonl.gz"."""
    stem = _SHARD_NUMBER.sub("", stem_of(name).lower())
    found = _SPLIT_IN_NAME.search(_ANY_NUMBER.sub("", stem) if is_shard(name) else stem)
    return _LISTING_WORD.sub("", found[1]) if found else None
