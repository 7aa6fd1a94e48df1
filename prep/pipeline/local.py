"""Run tasks on this machine, with Dask's embedded scheduler. It opens no port."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from prep.pipeline.children import Children
from prep.pipeline.task import Tally, Task


class LocalRunner:
    """Each of Dask's threads drives one single-threaded child process."""

    def __init__(self, children: Children, workers: int | None) -> None:
        self._children, self._workers = children, workers

    def run(self, tasks: list[Task], done: Callable[[Task, Tally], None]) -> None:
        from dask.local import get_async
        from dask.system import cpu_count  # respects affinity and cgroup limits

        threads = min(self._workers or cpu_count(), len(tasks))
        # Among equals Dask starts with the last key, and `tasks` are in the order in which to start them.
        by_key = {f"part-{len(tasks) - place:09d}": task for place, task in enumerate(tasks)}
        graph = {key: (partial(self._children.run, task),) for key, task in by_key.items()}
        callbacks = [(None, None, None, lambda key, tally, *_: done(by_key[key], tally), None)]
        with ThreadPoolExecutor(threads) as pool:
            try:
                get_async(pool.submit, threads, graph, list(graph), callbacks=callbacks)
            finally:
                self._children.close()  # frees the threads after Ctrl-C or a failure
