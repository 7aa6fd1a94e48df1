"""`prep info`, `prep verify` and `prep diff`."""

from typing import Any

import click

from prep.cli.build import flag, given
from prep.cli.output import FAILED, json_option, print_json, printable
from prep.cli.results import print_comparison, print_status, print_summary


@click.command(short_help="Show a build's progress, or summarize a dataset.")
@click.argument("out")
@json_option
def info(out: str, as_json: bool) -> None:
    """Show the progress, end or error of a build, or the summary of a finished dataset."""
    from msgspec.structs import asdict

    from prep.pipeline.summary import look_at

    summary, status = look_at(out)
    if as_json:  # during an update the id is the old dataset's, and the counts are the new one's
        print_json({"dataset_id": None} | (asdict(summary) if summary else {}) | (asdict(status) if status else {}))
        return
    if status:
        print_status(status)
    if summary:
        click.echo("\nThe dataset from before that run:\n" if status else "", nl=False)
        print_summary(summary)


@click.command(short_help="Check every checksum, count and fingerprint of a dataset.")
@click.argument("out")
@click.option("--recompute", type=click.IntRange(0), default=0, metavar="N", help="Featurize N clips again too.")
@click.option("--input", "inputs", multiple=True, help="Where the corpus is now, once for each input of the build.")
@click.option("--audio-root", metavar="DIR", help="Where a listing's relative paths start now.")
@flag("--allow-commands", "Run the shell commands in a listing.")
@json_option
def verify(out: str, recompute: int, as_json: bool, **arguments: Any) -> None:
    """Check a dataset against its manifest and name what is wrong. The next build replaces damaged shards."""
    from prep.store.verify import verify

    manifest, faults = verify(out)
    recomputed = 0
    if manifest and recompute and not faults:
        from prep.pipeline.rebuild import recompute_sample

        recomputed, faults = recompute_sample(out, manifest, recompute, given(arguments))
    if as_json:
        dataset_id = manifest and manifest.dataset_id
        print_json({"ok": not faults, "dataset_id": dataset_id, "recomputed": recomputed, "faults": faults})
    elif manifest and not faults:
        again = f", {recomputed:,} of them recomputed to the bit" if recomputed else ""
        counts = f"{len(manifest.shards):,} shards, {manifest.totals.stored:,} clips"
        click.echo(f"ok: {counts}{again}; dataset {manifest.dataset_id}")
    else:
        click.echo("\n".join(printable(f"{fault.file}: {fault.problem}") for fault in faults))
    if faults:
        raise click.exceptions.Exit(FAILED)


@click.command(short_help="Show which clips differ between two datasets, and why.")
@click.argument("a")
@click.argument("b")
@json_option
def diff(a: str, b: str, as_json: bool) -> None:
    """Compare two datasets or manifests. Exits with status 1 if their ids differ."""
    from prep.pipeline.compare import compare, read_manifest

    comparison = compare(read_manifest(a), read_manifest(b))
    (print_json if as_json else print_comparison)(comparison)
    if not comparison.same:
        raise click.exceptions.Exit(FAILED)
