"""`prep report`."""

import click

from prep.cli.output import json_option, print_json, print_table

_COUNTS = {
    "under_10_db": "SNR under 10 dB",
    "clipped": "clipped",
    "mostly_silent": "mostly silent",
    "upsampled": "upsampled",
    "damaged": "damaged, kept",
    "extra_copies": "repeat another clip",
    "shared_across_splits": "shared across splits",
    "speaker_outliers": "unlike their speaker",
}


@click.command(short_help="Write one HTML page on a dataset's health.")
@click.argument("out")
@click.option("-o", "--output", "path", default="report.html", show_default=True, metavar="FILE", help="The page.")
@json_option
def report(out: str, path: str, as_json: bool) -> None:
    """Write a self-contained page with a dataset's totals, spec, histograms, spectrograms and outliers."""
    from prep.analysis.report import write_report

    found = write_report(out, path)
    if as_json:
        print_json(found)
        return
    counts = [("rejected", found.rejected), *((label, found.counts[name]) for name, label in _COUNTS.items())]
    counts.append(("shards that stand out", len(found.odd_shards)))
    print_table(
        [("wrote", found.path), ("clips", f"{found.stored:,}"), *((label, f"{n:,}") for label, n in counts if n)]
    )
