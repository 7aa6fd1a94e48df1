"""Fine-tune Whisper on stored features. Needs torch and transformers.

prep build jobs/demo -o demo-30s --spec whisper-80-30s
python examples/finetune_whisper.py demo-30s tuned --steps 10 --batch-size 2
prep wer demo-30s --model tuned
"""

import argparse
import itertools

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import prep
from prep.whisper import describe


def transcribed_batches(data, batch_size):
    """Features [clips, n_mels, 3000] and their texts, epoch after epoch."""
    if not any(data.column("text")):
        raise prep.UsageError("no clip has text to learn from: build the dataset from a corpus with transcripts")
    sampler = prep.BatchSampler(data, batch_size=batch_size)
    loader = torch.utils.data.DataLoader(data, batch_sampler=sampler)
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        for batch in loader:
            if rows := [row for row, text in enumerate(batch.texts) if text]:
                yield batch.features[rows].transpose(1, 2), [batch.texts[row] for row in rows]


def labels_of(texts, tokenizer):
    """Whisper's transcripts begin with a space. The model adds the first token itself, and -100 is not scored."""
    tokens = tokenizer([" " + text.strip() for text in texts], padding=True, return_tensors="pt")
    return tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)[:, 1:]


def train(options):
    data = prep.Dataset(options.dataset, split=options.split)
    describe(options.model).require_spec(data.spec)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = WhisperForConditionalGeneration.from_pretrained(options.model, dtype=torch.float32).to(device).train()
    processor = WhisperProcessor.from_pretrained(options.model)
    if model.generation_config.is_multilingual:
        processor.tokenizer.set_prefix_tokens(language=options.language, task="transcribe")
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.learning_rate)

    batches = itertools.islice(transcribed_batches(data, options.batch_size), options.steps)
    for step, (features, texts) in enumerate(batches, 1):
        loss = model(features.to(device), labels=labels_of(texts, processor.tokenizer).to(device)).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}", flush=True)
    model.save_pretrained(options.out)
    processor.save_pretrained(options.out)
    processor.tokenizer.save_vocabulary(options.out)  # adds normalizer.json, so that `prep wer` needs no connection


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", help="built with the model's -30s preset")
    parser.add_argument("out", help="the folder for the tuned model")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--split", help="needed if the dataset has several")
    parser.add_argument("--language", default="en")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    try:
        train(parser.parse_args())
    except prep.PrepError as error:
        parser.exit(2, f"Error: {error}\n")
