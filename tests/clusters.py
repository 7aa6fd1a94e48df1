"""A real dask.distributed cluster on loopback, started with Dask's own commands."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from builds import BIN, wait_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, *tls_options, env=None):
        self.folder, self._tls, self._env = Path(folder), list(map(str, tls_options)), env or {}
        self.folder.mkdir(exist_ok=True)
        self.scheduler_file = self.folder / "scheduler.json"
        self.workers = {}
        self.start_scheduler()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _start(self, name, *arguments, env=None, prefix=()):
        with (self.folder / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                [*prefix, BIN / "dask", *arguments, *LOOPBACK, *self._tls],
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | self._env | (env or {}),
                start_new_session=True,
            )

    def start_scheduler(self):
        self.scheduler_file.unlink(missing_ok=True)
        self.scheduler = self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", self.scheduler_file)
        wait_for(lambda: self.scheduler_file.exists() and self.scheduler_file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.scheduler_file.read_text())["address"]

    def add_worker(self, name, threads=1, nanny=False, wait=True, **options):
        arguments = ["--name", name, "--nthreads", str(threads), "--nanny" if nanny else "--no-nanny"]
        self.workers[name] = self._start(name, "worker", self.address, *arguments, **options)
        if wait:
            wait_for(lambda: "Registered to" in (self.folder / f"{name}.log").read_text())

    def kill_worker(self, name):
        kill(self.workers.pop(name))

    def stop(self):
        for name in list(self.workers):
            self.kill_worker(name)
        kill(self.scheduler)


def kill(process):
    """End a process that leads its own group, as a power cut would."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def write_job(path, **options):
    path.write_text("".join(f"{name} = {json.dumps(value, default=str)}\n" for name, value in options.items()))
    return path
