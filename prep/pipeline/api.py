"""`prep.build`: choose where a job runs, and run it."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from prep.pipeline.children import Children

if TYPE_CHECKING:
    from distributed import Client

    from prep.pipeline.dry_run import Forecast
    from prep.pipeline.status import Status
    from prep.pipeline.summary import Summary
    from prep.spec import Spec

Location = str | os.PathLike[str]


def build(
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    spec: "Spec | Location",
    client: "Client | None" = None,
    progress: "bool | Callable[[Status], object]" = True,
    **options: Any,
) -> "Summary | Forecast":
    """Featurize `inputs` into the dataset `out`, or resume or update it.

    `options` are those of a job file. `client` runs the work on that Dask cluster instead of this machine's cores.
    `progress` shows a bar on stderr, or is called with each new status. With `dry_run=True` it returns a forecast.
    """
    return run({"inputs": inputs, "out": out, "spec": spec, **options}, client, progress)


def run(
    options: dict[str, Any], client: "Client | None" = None, progress: "bool | Callable[[Status], object]" = True
) -> "Summary | Forecast":
    """`build`, with every option in one table."""
    with closing(Children()) as children:
        if client is None and not any(map(options.get, ("scheduler", "scheduler_file", "dry_run"))):
            # Before the imports below and the plan, which take as long as two children's own imports.
            children.warm_up(1 if options.get("workers") in (1, "1") else 2)

        from prep.pipeline.driver import drive
        from prep.pipeline.job import make_job
        from prep.pipeline.local import LocalRunner
        from prep.pipeline.progress import showing

        job = make_job(options)
        if job.running.dry_run:
            from prep.pipeline.dry_run import forecast

            return forecast(job)
        with showing(progress) as observe:
            if client is None and not job.running.names_cluster:
                return drive(job, LocalRunner(children, job.running.workers), observe)

            from prep.pipeline.cluster import ClusterRunner, connect

            if client is not None:
                return drive(job, ClusterRunner(client), observe)
            with connect(job.running) as own_client:
                return drive(job, ClusterRunner(own_client), observe)
