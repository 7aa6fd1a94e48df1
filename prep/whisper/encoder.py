"""Whisper's encoder alone: convolution stem, positions and transformer."""

from typing import TYPE_CHECKING, Any

from prep.errors import UsageError
from prep.whisper.info import ModelInfo
from prep.whisper.weights import load_network, loading

if TYPE_CHECKING:
    import numpy as np


class Encoder:
    """Its output is reproducible to a tolerance: the last bits depend on the device, the threads and the batch."""

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        with loading(info) as options:
            from transformers.models.whisper.modeling_whisper import WhisperEncoder

            self._network = load_network(WhisperEncoder, info, key_mapping={r"^(model\.)?encoder\.": ""}, **options)

    def __call__(self, features: "np.ndarray") -> "np.ndarray":
        """float32 [batch, 3000, n_mels] -> float32 [batch, 1500, d_model]."""
        window = (self.info.window_frames, self.info.spec.dims)
        if features.shape[1:] != window or not len(features):
            raise UsageError(f"the encoder takes [batch, {window[0]}, {window[1]}], not {list(features.shape)}")
        return encode(self._network, features).cpu().numpy()


def as_input(features: "np.ndarray", device: Any) -> Any:
    """[batch, frames, n_mels] -> a tensor [batch, n_mels, frames]. A copy, as stored features may be read-only."""
    import torch

    return torch.tensor(features, dtype=torch.float32, device=device).transpose(1, 2)


def encode(network: Any, features: "np.ndarray") -> Any:
    import torch

    # On a CPU one window fills the cores, and a batch only overflows the caches: 16 take a third longer each.
    size = 1 if network.device.type == "cpu" else len(features)
    return torch.cat([network(part).last_hidden_state for part in as_input(features, network.device).split(size)])
