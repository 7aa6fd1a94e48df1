"""How the results of building and inspecting read on a terminal."""

from typing import TYPE_CHECKING

import click

from prep.cli.output import examples, print_table, printable, size

if TYPE_CHECKING:
    from prep.pipeline.compare import Comparison
    from prep.pipeline.dry_run import Forecast
    from prep.pipeline.status import Status
    from prep.pipeline.summary import Summary

_NEXT_STEP = {
    "queued": "it starts when a worker is free",
    "restarting": "its worker was lost, and Dask starts it again; if the scheduler was lost too, submit it again",
    "interrupted": "run the same command again to resume",
    "cancelled": "submit it again to resume",
    "failed": "mend the cause and run the same command again to resume",
}


def print_summary(summary: "Summary", built: bool = False) -> None:
    from prep.pipeline.progress import hours

    reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary.rejected_by_reason.items())
    print_table(
        [
            ("dataset", summary.dataset_id),
            ("spec", f"{summary.preset or 'custom'}, {summary.dims} dims, {summary.spec_fingerprint}"),
            ("stored", f"{summary.stored:,} clips, {hours(summary.duration_s)}, {summary.frames:,} frames"),
            *(
                (f"  {name}", f"{split.clips:,} clips, {hours(split.duration_s)}")
                for name, split in summary.splits.items()
            ),
            ("computed", f"{summary.computed:,} clips in this run" if built else None),
            ("rejected", f"{summary.rejected:,}" + (f" ({reasons}): see rejected.jsonl" if reasons else "")),
            *_passed_over(summary),
            ("shards", f"{summary.shards:,} {summary.format} files, {size(summary.bytes)}"),
        ]
    )


def _passed_over(result: "Summary | Forecast") -> list[tuple[str, str | None]]:
    return [
        ("skipped", f"{result.skipped_files:,} files that are not audio" if result.skipped_files else None),
        ("unlisted", f"{result.unlisted_files:,} audio files that no listing names" if result.unlisted_files else None),
    ]


def print_forecast(forecast: "Forecast") -> None:
    from prep.pipeline.progress import hours

    def counted(items: list[str]) -> str:
        return f"{len(items):,}" + (f": {examples(items)}" if items else "")

    print_table(
        [
            ("clips", f"{forecast.clips:,}"),
            ("audio", f"about {hours(forecast.estimated_duration_s)}"),
            ("output", f"about {size(forecast.estimated_bytes)}"),
            ("missing files", counted(forecast.missing)),
            ("duplicate ids", counted(forecast.duplicate_ids)),
            ("bad lines", counted([line.detail for line in forecast.bad_lines])),
            *_passed_over(forecast),
        ]
    )


def print_status(status: "Status") -> None:
    from prep.pipeline.progress import describe

    print_table(
        [
            ("state", f"{status.state}: {_NEXT_STEP[status.state]}" if status.state in _NEXT_STEP else status.state),
            ("error", status.error),
            (
                "progress",
                f"{status.share_done:.0%}, {status.parts_done:,} of {status.parts:,} parts" if status.parts else None,
            ),
            ("so far", f"{status.stored:,} clips, {describe(status)}" if status.parts else None),
        ]
    )


def print_comparison(comparison: "Comparison") -> None:
    first, second = comparison.dataset_ids
    click.echo(
        f"the dataset ids match: {first}" if comparison.same else f"the dataset ids differ: {first} and {second}"
    )
    for name, values in comparison.settings.items():
        click.echo(printable(f"  {name}: " + " -> ".join(str(value)[:60] for value in values)))
    if comparison.clips is None:
        click.echo("to see which clips differ, give the manifests where they lie beside their shards")
    for cause, count in comparison.causes.items():
        ids = [clip.id for clip in comparison.clips or [] if clip.cause == cause]
        click.echo(printable(f"{cause}: {count:,} clips: {examples(ids)}"))
