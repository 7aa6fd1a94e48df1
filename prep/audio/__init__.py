"""Bytes -> samples: the only package that uses FFmpeg."""

from prep.audio.ffmpeg import decoder_versions
from prep.audio.general import declared_duration_s
from prep.audio.recording import Recording, load_audio
from prep.audio.resample import change_speed

__all__ = ["Recording", "change_speed", "declared_duration_s", "decoder_versions", "load_audio"]
