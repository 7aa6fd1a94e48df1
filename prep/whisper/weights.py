"""Load the parts of a model, at its revision, with the classes of transformers alone: never with code of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prep.errors import PrepError
from prep.whisper import files
from prep.whisper.info import ModelInfo


@contextmanager
def loading(info: ModelInfo) -> Iterator[dict[str, Any]]:
    """Gives the options for `from_pretrained`, and makes one line of its failures."""
    files.require_extra()
    with files.quiet():
        from transformers.utils import logging

        bars_were_on = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            yield {"revision": None if info.is_local else info.revision, "trust_remote_code": False}
        except PrepError:
            raise
        except Exception as error:  # safetensors, torch, the hub and its HTTP client each have their own
            fix = "save it again" if info.is_local else "check the connection, or give a local folder"
            raise PrepError(f"cannot load {info.name} ({files.first_line(error)}): {fix}") from None
        finally:
            if bars_were_on:
                logging.enable_progress_bar()


def load_network(network_class: Any, info: ModelInfo, **options: Any) -> Any:
    """In float32, ready for inference, on a GPU if there is one. Call it while `loading`."""
    import torch

    if info.is_local and files.weights_hash(info.name) != info.revision:
        raise PrepError(f"the weights in {info.name} have changed since this run began: run it again")
    # A config.json may name an attention kernel to download, so the choice is not left to it.
    network, report = network_class.from_pretrained(
        info.name, dtype=torch.float32, attn_implementation="sdpa", output_loading_info=True, **options
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
        raise PrepError(f"{info.name} lacks {len(missing)} of its weights, such as {missing[0]}: save the whole model")
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval().requires_grad_(False)
