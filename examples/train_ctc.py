"""Train a small CTC speech recogniser on Kaldi filterbank features. Needs torch.

    prep build CORPUS -o out --spec kaldi-fbank-80
    python examples/train_ctc.py out [--split train-clean-100] [--steps 1000]

It saves a checkpoint as it goes, and the same command goes on from there, in mid-epoch too.
"""

import argparse
import itertools
from pathlib import Path

import torch
from torch import nn

import prep

BLANK = 0


class Model(nn.Module):
    """A convolution that halves the frame rate, then a bidirectional GRU."""

    def __init__(self, dims: int, tokens: int, width: int = 192) -> None:
        super().__init__()
        self.subsample = nn.Conv1d(dims, width, kernel_size=5, stride=2, padding=2)
        self.encoder = nn.GRU(width, width, num_layers=2, bidirectional=True, batch_first=True)
        self.output = nn.Linear(2 * width, tokens)

    def forward(self, features: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """[clips, frames, dims] -> log-probabilities [frames / 2, clips, tokens], and each clip's new length."""
        hidden, lengths = self.subsample(features.mT).mT.relu(), (lengths + 1) // 2
        packed = nn.utils.rnn.pack_padded_sequence(hidden, lengths, batch_first=True, enforce_sorted=False)
        hidden, _ = nn.utils.rnn.pad_packed_sequence(self.encoder(packed)[0])
        return self.output(hidden).log_softmax(-1), lengths


def ctc_loss(model: Model, batch: prep.Batch, token_of: dict[str, int], device: torch.device) -> torch.Tensor:
    log_probs, lengths = model(batch.features.to(device), batch.lengths)
    targets = torch.tensor([token_of[letter] for text in batch.texts for letter in text], device=device)
    target_lengths = torch.tensor([len(text) for text in batch.texts])
    return nn.functional.ctc_loss(log_probs, targets, lengths, target_lengths, BLANK, zero_infinity=True)


def train(options: argparse.Namespace) -> None:
    data = prep.Dataset(options.dataset, split=options.split, spec="kaldi-fbank-80", cmvn=True)
    sampler = prep.BatchSampler(data, max_frames=options.max_frames, seed=0)
    loader = torch.utils.data.DataLoader(data, batch_sampler=sampler, num_workers=options.workers)
    texts = data.column("text")
    if not texts or None in texts:
        raise prep.UsageError(f"{texts.count(None)} of {len(texts)} clips have no transcript: choose another --split")
    alphabet = sorted(set(itertools.chain.from_iterable(texts)))
    token_of = {letter: token for token, letter in enumerate(alphabet, start=BLANK + 1)}

    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Model(data.spec.dims, 1 + len(alphabet)).to(device)
    optimizer, step = torch.optim.AdamW(model.parameters(), lr=1e-3), 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint, map_location=device)
        sampler.resume(saved["sampler"])
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]

    while step < options.steps:
        for done, batch in enumerate(itertools.islice(loader, options.steps - step), start=1):
            loss = ctc_loss(model, batch, token_of, device)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
            step += 1
            print(f"step {step}  epoch {sampler.epoch}  loss {loss.item():.4f}", flush=True)
            if step % 100 == 0 or step == options.steps:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "alphabet": alphabet}
                scratch = options.checkpoint.with_suffix(".tmp")
                torch.save(state | {"step": step, "sampler": sampler.state(done)}, scratch)
                scratch.replace(options.checkpoint)
        sampler.set_epoch(sampler.epoch + 1)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--split", nargs="+")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--max-frames", type=int, default=20_000, help="padded frames a batch")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path, default=Path("ctc.pt"))
    try:
        train(parser.parse_args(arguments))
    except prep.PrepError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
