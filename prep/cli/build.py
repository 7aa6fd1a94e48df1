"""`prep build`."""

from collections.abc import Callable
from typing import Any

import click

from prep.cli.output import FAILED, TOO_MANY_REJECTED, json_option, print_json
from prep.cli.results import print_comparison, print_forecast, print_summary
from prep.errors import UsageError


def flag(name: str, help: str) -> Callable:
    """None when it is not given, so that a job file's value stands."""
    return click.option(name, is_flag=True, default=None, help=help)


def cluster_options(command: Callable) -> Callable:
    for name, help in [
        ("--tls-key", "The client's private key, unless the certificate holds it."),
        ("--tls-cert", "The client's certificate."),
        ("--tls-ca-file", "The certificate of the cluster's authority."),
        ("--scheduler-file", "Find the cluster through the file that `dask scheduler` wrote."),
    ]:
        command = click.option(name, metavar="FILE", help=help)(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def _pairs(assignments: tuple[str, ...]) -> dict[str, str]:
    if bad := [text for text in assignments if "=" not in text]:
        raise UsageError(f"--column takes ROLE=NAME, such as text=sentence, not {bad[0]!r}")
    return dict(text.split("=", 1) for text in assignments)


@click.command(short_help="Featurize a corpus, or resume or update a dataset.")
@click.argument("inputs", nargs=-1, metavar="INPUT...")
@click.option("-o", "--out", metavar="OUT", help="The dataset's folder or URL.")
@click.option("--spec", metavar="PRESET_OR_FILE", help="The front end. There is no default: see `prep spec list`.")
@click.option("--set", multiple=True, metavar="KEY=VALUE", help="Change a setting of the spec.")
@click.option("--job", metavar="JOB.toml", help="Take options from this file. Those given here win.")
@click.option(
    "--from-manifest", metavar="M", help="Rebuild that dataset and compare. INPUT says where its corpus is now."
)
@click.option("--input-format", metavar="NAME", help="Say what kind of listing INPUT is.")
@click.option("--column", "columns", multiple=True, metavar="ROLE=NAME", help="Name a column, as in text=sentence.")
@click.option("--audio-root", metavar="DIR", help="Where a listing's relative paths start.")
@flag("--allow-commands", "Run the shell commands in a listing.")
@click.option("--chunk", metavar="SECONDS", help="Cut longer audio into windows.")
@click.option("--overlap", metavar="SECONDS", help="How much of a window the next one repeats.")
@click.option("--min-duration", metavar="SECONDS", help="Filter out shorter clips.")
@click.option("--max-duration", metavar="SECONDS", help="Filter out longer clips.")
@click.option("--speed", metavar="0.9,1.0,1.1", help="Store each clip at these speeds.")
@flag("--keep-damaged", "Store what decodes of damaged audio, marked as such.")
@click.option("--format", metavar="parquet|arrow", help="The shards' format.  [default: parquet]")
@click.option("--shard-size", metavar="SIZE", help="The largest shard.  [default: 256MB, less on a small corpus]")
@click.option("--dtype", metavar="float32|float16", help="The stored type.  [default: float32]")
@click.option("--precision", metavar="ERROR", help="Round values by at most this, such as 0.016, so that they pack.")
@flag("--store-padding", "Store the constant padding of the -30s presets too.")
@flag("--keep-audio", "Store the waveform too, aligned with the frames.")
@click.option("--encoder", metavar="MODEL", help="Store the output of this Whisper model's encoder too.")
@click.option("--workers", metavar="N", help="Processes on this machine.  [default: one a usable core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@cluster_options
@click.option("--timeout", metavar="SECONDS", help="Reject a clip that stalls for this long.  [default: 60]")
@click.option("--max-rejected", metavar="SHARE", help="Exit with status 3 if more is rejected.  [default: 0.01]")
@flag("--prune", "Let an update remove an input, or over a tenth of the clips.")
@flag("--dry-run", "Report clips, hours, size, missing files and duplicate ids. Write nothing.")
@json_option
def build(job: str | None, from_manifest: str | None, as_json: bool, **arguments: Any) -> None:
    """Featurize folders or listings of audio into a dataset. Run it again to resume or update."""
    options = given(arguments)
    if "columns" in options:
        options["columns"] = _pairs(options["columns"])
    if job:
        from prep.pipeline.job import overlaid, read_job_file

        options = overlaid(read_job_file(job), options)
    run_build(options, as_json, from_manifest)


def run_build(options: dict[str, Any], as_json: bool, from_manifest: str | None = None) -> None:
    from prep.pipeline.api import run

    if from_manifest:
        from prep.pipeline.compare import compare, read_manifest
        from prep.pipeline.rebuild import recorded_job

        original = read_manifest(from_manifest)
        options = recorded_job(original.manifest) | options
    result = run(options)

    import msgspec

    from prep.pipeline.summary import Summary

    if not isinstance(result, Summary):
        (print_json if as_json else print_forecast)(result)
        return
    comparison = compare(original, read_manifest(options["out"])) if from_manifest else None
    if as_json:
        print_json(msgspec.structs.asdict(result) | ({"comparison": comparison} if comparison else {}))
    else:
        print_summary(result, built=True)
        if comparison:
            print_comparison(comparison)
    if comparison and not comparison.same:
        raise click.exceptions.Exit(FAILED)
    if result.too_many_rejected:
        raise click.exceptions.Exit(TOO_MANY_REJECTED)
