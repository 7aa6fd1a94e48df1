"""Run tasks on a dask.distributed cluster."""

import logging
import os
import pickle
import queue
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from distributed import Client, Future, KilledWorker, Security, get_worker
from distributed.client import FutureCancelledError

from prep.errors import PrepError, UsageError
from prep.locations import redact
from prep.pipeline.children import Children
from prep.pipeline.job import Running
from prep.pipeline.task import Tally, Task
from prep.pipeline.worker_check import Expectation, check_worker, expectation

log = logging.getLogger("prep")

_POLL_S = 0.5
_TASKS_A_THREAD = 2  # one runs and one waits, so no thread idles and the scheduler's memory stays flat
_SCHEDULER_FILE_WAIT_S = 30
_children = Children()  # those of this process, where it is a worker


class _Client(Client):
    def __del__(self) -> None:
        """`connect` closes it. Dask's own finalizer waits 30 s on a client that never connected."""


@contextmanager
def connect(running: Running) -> Iterator[Client]:
    """A client of the job's cluster. Dask's own TLS settings apply unless the job names its files."""
    where = running.scheduler or running.scheduler_file
    files = {"tls_ca_file": running.tls_ca_file, "tls_client_cert": running.tls_cert, "tls_client_key": running.tls_key}
    given = {name: path for name, path in files.items() if path}
    for path in given.values():
        if not os.path.isfile(path):
            raise UsageError(f"there is no TLS file {path}")
    if running.scheduler_file:
        _await_file(running.scheduler_file)
    try:
        client = _Client(
            running.scheduler,
            scheduler_file=running.scheduler_file,
            security=Security(require_encryption=True, **given) if given else None,
            set_as_default=False,
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise PrepError(
            f"cannot reach the scheduler at {where} ({cause}): check the address and TLS settings"
        ) from None
    try:
        yield client
    finally:
        dask_log = logging.getLogger("distributed.client")
        dask_log.disabled = client.status != "running"  # giving up on a lost scheduler logs a traceback
        with suppress(OSError):
            client.close(timeout=2)
        dask_log.disabled = False


def _await_file(path: str) -> None:
    """A launch script starts the scheduler just before the job. Dask itself would wait for ever."""
    deadline = time.monotonic() + _SCHEDULER_FILE_WAIT_S
    while not os.path.exists(path):
        if time.monotonic() > deadline:
            raise UsageError(f"there is no scheduler file {path}: start `dask scheduler --scheduler-file {path}` first")
        time.sleep(0.1)


def _run_on_worker(payload: bytes) -> Tally:
    task, expected = pickle.loads(zlib.decompress(payload))
    if problem := check_worker(expected):  # for each task, since a worker may join at any time
        raise PrepError(_blame(get_worker().name, get_worker().address, problem))
    return _children.run(task)


def _blame(name: object, address: str, problem: str) -> str:
    worker = address if name == address else f"{name} ({address})"
    return f"worker {worker} {problem}: mend or remove it, then submit the job again to resume"


def check_workers(client: Client, expected: Expectation) -> None:
    """Raise for the first worker that cannot take part."""
    for address, problem in sorted(client.run(check_worker, expected, on_error="return").items()):
        if isinstance(problem, OSError):  # it left while we asked
            continue
        if isinstance(problem, Exception):
            problem = f"cannot run melprep ({redact(repr(problem))})"
        if problem:
            name = client.scheduler_info(n_workers=-1)["workers"].get(address, {}).get("name", address)
            raise PrepError(_blame(name, address, problem))


class ClusterRunner:
    """`attend` is called twice a second while tasks run, and may raise to stop the build."""

    def __init__(self, client: Client, attend: Callable[[], object] = lambda: None) -> None:
        self._client, self._attend = client, attend
        self._threads = -1

    def run(self, tasks: list[Task], done: Callable[[Task, Tally], None]) -> None:
        running: dict[Future, Task] = {}
        try:
            check_workers(self._client, expectation(tasks[0]))
            self._run(deque(tasks), running, done)
        except Exception as error:
            if isinstance(error, FutureCancelledError) or self._client.status != "running":
                raise self._scheduler_lost() from None
            if not isinstance(error, PrepError):  # a late worker without melprep fails a task and names nobody
                check_workers(self._client, expectation(tasks[0]))
            raise
        finally:
            for future in running:
                future.release()

    def _run(self, waiting: deque[Task], running: dict[Future, Task], done: Callable[[Task, Tally], None]) -> None:
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        next_poll = 0.0
        while waiting or running:
            if time.monotonic() >= next_poll:
                self._poll()
                next_poll = time.monotonic() + _POLL_S
            while waiting and len(running) < _TASKS_A_THREAD * max(self._threads, 1):
                future = self._submit(waiting[0])
                running[future] = waiting.popleft()
                future.add_done_callback(ended.put)
            try:
                future = ended.get(timeout=_POLL_S)
                tally = future.result(timeout=_POLL_S)
            except queue.Empty:
                continue
            except KilledWorker:  # no verdict on the part: its clips run in a child process, and cannot end a worker
                waiting.appendleft(running.pop(future))
            except TimeoutError:
                if future.status == "error":
                    raise
                future.add_done_callback(ended.put)  # the worker that held the tally is gone: Dask runs the task again
            else:
                done(running.pop(future), tally)

    def _submit(self, task: Task) -> Future:
        payload = zlib.compress(pickle.dumps((task, expectation(task))), 1)
        return self._client.submit(_run_on_worker, payload, key=f"melprep-{os.urandom(16).hex()}")

    def _poll(self) -> None:
        if self._client.status != "running":
            raise self._scheduler_lost()
        self._attend()
        threads = sum(self._client.nthreads().values())
        if threads == 0 != self._threads:
            log.warning("the cluster has no workers: waiting for one")
        self._threads = threads

    @staticmethod
    def _scheduler_lost() -> PrepError:
        return PrepError("the scheduler is gone: start it again, then submit the job again to resume")
