"""Matrices as PNG images that a page can embed."""

import base64
import struct
import zlib

import numpy as np

# RGBA colours at even steps, from the lowest value to the highest.
HEAT = ("0b0a1fff", "2a1660ff", "6d2180ff", "b83a70ff", "ee6a4dff", "fdb35cff", "fff7c2ff")
BLUE_TO_RED = ("2a62c8ff", "4a86dc90", "a08c9c00", "e8664890", "d02c2cff")  # clear in the middle: any theme shows
_LEVELS = 65  # more only make the file larger; odd, so that a scale has a middle


def png_uri(matrix: np.ndarray, low: float, high: float, colours: tuple[str, ...]) -> str:
    """`matrix` is [x, y], with y upwards."""
    shares = np.clip((matrix.T[::-1] - low) / (high - low or 1), 0, 1)
    pixels = np.rint(shares * (_LEVELS - 1)).astype(np.uint8)
    anchors = np.array([list(bytes.fromhex(colour)) for colour in colours])
    steps = np.linspace(0, len(anchors) - 1, _LEVELS)
    palette = np.stack([np.interp(steps, np.arange(len(anchors)), channel) for channel in anchors.T], axis=1)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", pixels.shape[1], len(pixels), 8, 3, 0, 0, 0),  # 8 bits into a palette
        b"PLTE" + palette[:, :3].astype(np.uint8).tobytes(),
        b"tRNS" + palette[:, 3].astype(np.uint8).tobytes(),
        b"IDAT" + zlib.compress(np.pad(pixels, [(0, 0), (1, 0)]).tobytes()),  # each line starts with its filter: none
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(framed)).decode()
