"""`prep export`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from prep.cli.output import json_option, print_json, print_table, printable

if TYPE_CHECKING:
    from prep.store.export.splits import Exported


@click.group(short_help="Write a dataset for Kaldi or lhotse, or its CMVN statistics.")
def export() -> None:
    """Write a finished dataset in another toolkit's format."""


def _exporter(target: str, target_help: str, split_help: str) -> Callable[[Callable], click.Command]:
    def decorate(function: Callable) -> click.Command:
        for decorator in (
            json_option,
            click.option("--split", "splits", multiple=True, metavar="NAME", help=split_help),
            click.option("-o", "--output", "path", required=True, metavar=target, help=target_help),
            click.argument("out"),
        ):
            function = decorator(function)
        return export.command()(function)

    return decorate


@_exporter("FILE", "The file to write.", "Take this split; repeat it for more.  [default: the training splits]")
@click.option(
    "--format",
    type=click.Choice(["kaldi", "wenet", "espnet"], case_sensitive=False),
    help="[default: wenet for FILE.json, espnet for FILE.npz, otherwise kaldi]",
)
def cmvn(out: str, path: str, splits: tuple[str, ...], format: str | None, as_json: bool) -> None:
    """Global mean and variance statistics."""
    from prep.store.export.cmvn import export_cmvn

    _show(export_cmvn(out, path, splits, format), as_json)


@_exporter("DIR", "A new or empty folder.", "Put these splits in one data directory.  [default: one for each]")
def kaldi(out: str, path: str, splits: tuple[str, ...], as_json: bool) -> None:
    """feats.ark, feats.scp and a data directory."""
    from prep.store.export.kaldi import export_kaldi

    _show(export_kaldi(out, path, splits), as_json)


@_exporter("DIR", "A new or empty folder.", "Take this split; repeat it for more.  [default: all]")
def lhotse(out: str, path: str, splits: tuple[str, ...], as_json: bool) -> None:
    """cuts.jsonl.gz and its features."""
    from prep.store.export.lhotse import export_lhotse

    _show(export_lhotse(out, path, splits), as_json)


def _show(result: "Exported", as_json: bool) -> None:
    for note in result.notes:
        click.echo(printable(note), err=True)
    if as_json:
        print_json(result)
        return
    splits = ", ".join(split or "(none)" for split in result.splits) if any(result.splits) else None
    counts = f"{result.clips:,} clips, {result.frames:,} frames"
    print_table([("wrote", result.path), ("format", result.format), ("splits", splits), ("of", counts)])
