"""Whisper models, through the optional `whisper` extra. Only loading a model imports torch."""

from prep.whisper.encoder import Encoder
from prep.whisper.info import ModelInfo, describe
from prep.whisper.transcriber import Transcriber

__all__ = ["Encoder", "ModelInfo", "Transcriber", "describe"]
