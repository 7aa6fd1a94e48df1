"""A job that outlives its client: its driver is a task, which Dask starts again elsewhere if its worker is lost."""

import os
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Client, Event, worker_client

from prep.audio import decoder_versions
from prep.errors import PrepError
from prep.pipeline import lock
from prep.pipeline.cluster import ClusterRunner, check_workers
from prep.pipeline.driver import drive
from prep.pipeline.environment import identity
from prep.pipeline.job import Job
from prep.pipeline.ownership import Settings, check_ownership
from prep.pipeline.status import Cancelled, Status, ended_by, read_status, save_status
from prep.pipeline.worker_check import Expectation, check_worker
from prep.store.folder import Folder

_LOCK_WAIT_S = 600  # past Dask's `worker-ttl`, after which a driver that was cut off has ended


def _name(job: Job) -> str:
    return f"melprep {Folder(job.out)}"


def submit(client: Client, job: Job) -> None:
    folder = Folder(job.out)
    check_ownership(folder, Settings(job.spec, job.storage, decoder_versions()))
    known = client.get_dataset(_name(job), None)
    if lock.is_held(folder) or (known is not None and not _has_failed(client, known.key)):
        raise lock.busy(folder)
    check_workers(client, Expectation(identity()))
    folder.make(folder.staging)
    save_status(folder, Status(state="queued", spec_fingerprint=job.spec.fingerprint, detached=True))
    key = f"melprep_driver-{os.urandom(16).hex()}"
    # Pickled by hand, so that the scheduler need not import what a job is made of.
    future = client.submit(_drive, pickle.dumps((job, identity())), key, key=key, priority=1)
    client.publish_dataset(future, name=_name(job), override=True)


def _has_failed(client: Client, key: str) -> bool:
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.tasks[key].state in ("erred", "memory"))


def cancel(client: Client, job: Job) -> None:
    """Stop the job. Its finished parts stay, so submitting it again resumes."""
    folder, known = Folder(job.out), client.get_dataset(_name(job), None)
    if known is None:
        raise PrepError(f"this cluster has no detached job that writes to {folder}")
    Event(known.key, client).set()
    client.unpublish_dataset(_name(job))
    deadline = time.monotonic() + _LOCK_WAIT_S
    while lock.is_held(folder) and time.monotonic() < deadline:
        time.sleep(0.2)
    if status := read_status(folder):
        save_status(folder, ended_by(status, Cancelled()))


def _drive(payload: bytes, key: str) -> None:
    job, submitted_with = pickle.loads(payload)
    with worker_client() as client:  # gives the worker's thread back for parts
        cancelled = Event(key, client)

        def attend() -> None:
            if cancelled.is_set():
                raise Cancelled("the job was cancelled")

        def forgive(dask_scheduler: Any) -> None:
            # Dask fails a task that has lost four workers. Pre-emption takes more than that from a long job.
            dask_scheduler.tasks[key].suspicious = 0

        try:
            client.run_on_scheduler(forgive)
            if check_worker(Expectation(submitted_with)):
                check_workers(client, Expectation(submitted_with))
            _drive_when_free(job, ClusterRunner(client, attend), attend)
        except Exception as error:
            _record(job, error)
        # Dask would run a published task again whenever the worker with its result leaves, even days later.
        if not cancelled.is_set():
            client.unpublish_dataset(_name(job))


def _drive_when_free(job: Job, runner: ClusterRunner, attend: Callable[[], None]) -> None:
    deadline = time.monotonic() + _LOCK_WAIT_S
    while True:
        attend()
        try:
            drive(job, runner, detached=True)
            return
        except lock.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def _record(job: Job, error: Exception) -> None:
    """Nobody listens to a detached job, so a failure before its build began goes into the status too."""
    folder = Folder(job.out)
    with suppress(OSError, PrepError):
        if not lock.is_held(folder) and (status := read_status(folder)):
            save_status(folder, ended_by(status, error))
