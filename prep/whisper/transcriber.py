"""Features -> text, by greedy decoding."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from prep.errors import UsageError
from prep.whisper.encoder import as_input, encode
from prep.whisper.files import fetch_spellings, quiet
from prep.whisper.info import ModelInfo
from prep.whisper.weights import load_network, loading

if TYPE_CHECKING:
    import numpy as np

# Whisper can repeat a phrase until it runs out of tokens. People seldom say one this often and for this long.
_LOOP_REPEATS, _LOOP_TOKENS = 4, 32
# Written without spaces, so each character counts as a word.
_UNSPACED_LANGUAGES = ("ja", "lo", "my", "th", "yue", "zh")


class Transcript(NamedTuple):
    text: str
    language: str
    stopped: bool  # in a loop or at the model's limit of tokens, before the model had ended it


class Transcriber:
    """`language` is a code or a name; None detects each clip's own."""

    def __init__(self, info: ModelInfo, language: str | None = None) -> None:
        self.info = info
        with loading(info) as options:
            from transformers import WhisperForConditionalGeneration, WhisperTokenizer

            self._tokenizer = WhisperTokenizer.from_pretrained(info.name, **options)
            self._network = load_network(WhisperForConditionalGeneration, info, **options)
        if len(self._tokenizer) <= self._network.config.eos_token_id:  # transformers makes an empty one without a word
            raise UsageError(f"{info.name} has no tokenizer: save its processor beside it")
        tokens = getattr(self._network.generation_config, "lang_to_id", None) or {}
        self._languages = {number: token.strip("<|>") for token, number in tokens.items()}
        self.language = self._language_code(language)

    def __call__(self, clips: Sequence["np.ndarray"]) -> list[Transcript]:
        """Each clip is [frames, n_mels]: one window exactly, or longer. The windows are decoded as one batch."""
        import numpy as np

        windows = [clip for clip in clips if len(clip) <= self.info.window_frames]
        with quiet():
            short = iter(self._windows(np.stack(windows)) if windows else [])
            return [self._long(clip) if len(clip) > self.info.window_frames else next(short) for clip in clips]

    def normalizer(self, language: str) -> Callable[[str], str]:
        """Whisper's own text normalisation for a language."""
        from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

        if language != "en":
            return BasicTextNormalizer(split_letters=language in _UNSPACED_LANGUAGES)
        return EnglishTextNormalizer(self._tokenizer.english_spelling_normalizer or fetch_spellings(self.info.name))

    def _language_code(self, language: str | None) -> str | None:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        if language is None:
            return None if self._languages else "en"
        name = language.strip().lower()
        code = TO_LANGUAGE_CODE.get(name, name.replace("_", "-").partition("-")[0])
        known = sorted(self._languages.values()) or ["en"]
        if code not in known:
            raise UsageError(f"{self.info.name} does not know the language {language!r}: choose from {' '.join(known)}")
        return code

    def _windows(self, features: "np.ndarray") -> list[Transcript]:
        encoded = self._encode(features)
        languages = self._spoken_languages(encoded)
        loops = _LoopStop(self._network.config.eos_token_id)
        tokens = self._generate(languages, loops, encoder_outputs=encoded, force_unique_generate_call=True)
        texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
        stopped = [number in loops.rows or loops.end_token not in row for number, row in enumerate(tokens.tolist())]
        return list(map(Transcript, map(str.strip, texts), languages, stopped))

    def _long(self, features: "np.ndarray") -> Transcript:
        """Whisper's own way: each window starts at the last timestamp of the one before."""
        languages = [self.language] if self.language else self._spoken_languages(self._encode(features[None]))
        loops = _LoopStop(self._network.config.eos_token_id)
        inputs = as_input(features[None], self._network.device)
        tokens = self._generate(languages, loops, input_features=inputs, return_timestamps=True)
        text = self._tokenizer.decode(tokens[0], skip_special_tokens=True)
        return Transcript(text.strip(), languages[0], bool(loops.rows))

    def _encode(self, features: "np.ndarray") -> Any:
        from transformers.modeling_outputs import BaseModelOutput

        return BaseModelOutput(encode(self._network.get_encoder(), features[:, : self.info.window_frames]))

    def _spoken_languages(self, encoded: Any) -> list[str]:
        if self.language:
            return [self.language] * len(encoded.last_hidden_state)
        return [self._languages[number] for number in self._network.detect_language(encoder_outputs=encoded).tolist()]

    def _generate(self, languages: list[str], loops: "_LoopStop", **options: Any) -> Any:
        from transformers import StoppingCriteriaList

        if self._languages:  # an English-only model refuses both
            options |= {"language": languages, "task": "transcribe"}
        options = {"return_timestamps": False, "num_beams": 1, "temperature": 0.0} | options
        limit = self._network.config.max_target_positions
        return self._network.generate(stopping_criteria=StoppingCriteriaList([loops]), max_length=limit, **options)


class _LoopStop:
    """A stopping criterion for `generate` that remembers which rows of the batch it stopped."""

    def __init__(self, end_token: int) -> None:
        self.end_token = end_token
        self.rows: set[int] = set()

    def __call__(self, tokens: Any, scores: Any, **_: Any) -> Any:
        looping = [self.end_token not in row and ends_in_loop(row) for row in tokens.tolist()]
        self.rows.update(number for number, loops in enumerate(looping) if loops)
        return tokens.new_tensor(looping).bool()


def ends_in_loop(tokens: list[int]) -> bool:
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        span = max(_LOOP_TOKENS, _LOOP_REPEATS * period)
        if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
            return True
    return False
