"""`dask-submit`, which is also `dask submit`. Every `dask` command imports this module, so it stays light."""

from typing import Any

import click

from prep.cli.build import cluster_options, flag, given, run_build
from prep.cli.output import Command, json_option, print_json, run
from prep.errors import UsageError


@click.command(cls=Command, name="submit", short_help="Run a melprep job file on a cluster.")
@click.argument("arguments", nargs=-1, metavar="[ADDRESS] JOB.toml")
@click.option("--detach", is_flag=True, help="Return at once. The job goes on, and `prep info OUT` follows it.")
@click.option("--cancel", is_flag=True, help="Stop the detached job. Submitting it again resumes.")
@cluster_options
@flag("--prune", "Let an update remove an input, or over a tenth of the clips.")
@json_option
def submit(arguments: tuple[str, ...], detach: bool, cancel: bool, as_json: bool, **flags: Any) -> None:
    """Run a melprep job file on the dask.distributed cluster whose scheduler is at ADDRESS."""
    from prep.pipeline.job import make_job, overlaid, read_job_file

    if len(arguments) not in (1, 2):
        raise UsageError("give the scheduler's address and a job file: dask-submit tcp://HOST:8786 JOB.toml")
    *address, job_file = arguments
    options = overlaid(read_job_file(job_file), given(flags) | ({"scheduler": address[0]} if address else {}))
    job = make_job(options)
    if not job.running.names_cluster:
        raise UsageError("no cluster: give the scheduler's address before the job file, or --scheduler-file")
    if job.running.dry_run or not (detach or cancel):
        run_build(options, as_json)
        return

    from prep.locations import redact
    from prep.pipeline import detached
    from prep.pipeline.cluster import connect

    with connect(job.running) as client:
        (detached.cancel if cancel else detached.submit)(client, job)
    state, out = "cancelled" if cancel else "submitted", redact(job.out)
    if as_json:
        print_json({"state": state, "out": out})
    else:
        click.echo(f"{state}: `prep info {out}` shows how far it has come")


def main() -> None:
    run(submit)
