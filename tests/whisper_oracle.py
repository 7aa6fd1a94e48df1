"""Transcripts from audio by transformers alone, and the transcribed LibriSpeech clips to try them on."""

TINY = "openai/whisper-tiny"


def librispeech(folder):
    """{utterance: (path, text)} for the clips under `folder` that have a transcript."""
    clips = {}
    for listing in sorted(folder.rglob("*.trans.txt")):
        for name, text in (line.split(" ", 1) for line in listing.read_text().splitlines()):
            clips[name] = listing.with_name(f"{name}.flac"), text
    return clips


def own_transcripts(clips, model=TINY):
    """What the model hears through its own extractor in each clip of 16 kHz samples, taken one at a time."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor, network = WhisperProcessor.from_pretrained(model), WhisperForConditionalGeneration.from_pretrained(model)
    for samples in clips:
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 480_000 else {}
        features = processor(samples, sampling_rate=16000, return_tensors="pt", **whole).input_features
        tokens = network.generate(features, language="en", task="transcribe", return_timestamps=bool(whole))
        yield processor.decode(tokens[0], skip_special_tokens=True).strip()
