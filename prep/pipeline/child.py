"""The process in which parts run, so that a clip that crashes or hangs FFmpeg takes no Dask worker with it."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection

import pyarrow as pa

from prep.errors import PrepError
from prep.pipeline.part import run_part
from prep.pipeline.pulse import Pulse
from prep.simd.jit import is_loading

_IDLE_S = 300  # on a cluster nobody tells it that the job is over


def _attend(lifeline: Connection, pulse: Pulse) -> None:
    """End with the parent, however it ends. Until then, keep a first run's compiling from looking like a hang."""
    while not lifeline.poll(0.1):
        if is_loading():
            pulse.excuse()
    os.killpg(0, signal.SIGKILL)  # with the commands that a listing started


def _portable(error: Exception) -> Exception:
    if not isinstance(error, PrepError | OSError):
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(traceback.format_exc())


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def _spare_pandas() -> None:
    """pyarrow imports pandas at its first array, in 0.25 s, unless it has once looked for it in vain."""
    sys.meta_path.insert(0, finder := _NoPandas())
    pa.array([])
    sys.meta_path.remove(finder)


def main(connection: Connection, lifeline: Connection, pulse: Pulse) -> None:
    threading.Thread(target=_attend, args=[lifeline, pulse], daemon=True).start()
    _spare_pandas()
    gc.freeze()  # the modules stay, so no collection need look at them
    gc.set_threshold(20_000)  # more than a row group's objects, which then die uncounted
    while connection.poll(_IDLE_S):
        try:
            task = connection.recv()
        except EOFError:
            return
        try:
            connection.send(run_part(task, pulse))
        except Exception as error:
            pulse.rest()
            connection.send(_portable(error))


if __name__ == "__main__":
    channel, lifeline, shared = map(int, sys.argv[1:])
    main(Connection(channel), Connection(lifeline), Pulse(shared))
