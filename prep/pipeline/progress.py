"""Show a build's status on stderr: a bar for people, plain lines for a log file."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prep.pipeline.status import Status

_LINE_EVERY_S = 10.0


def hours(duration_s: float) -> str:
    if duration_s >= 3600:
        return f"{duration_s / 3600:,.1f} h"
    return f"{duration_s / 60:.1f} min" if duration_s >= 60 else f"{duration_s:.1f} s"


def describe(status: Status) -> str:
    text = f"{hours(status.duration_s)} of audio, {status.speed:,.0f}x real time, {status.rejected:,} rejected"
    return text if status.left_s is None else f"{text}, {hours(status.left_s)} left"


class _Lines:
    def __init__(self) -> None:
        self._printed = -_LINE_EVERY_S

    def __call__(self, status: Status) -> None:
        if status.speed and (status.parts_done == status.parts or time.monotonic() >= self._printed + _LINE_EVERY_S):
            print(f"{status.share_done:4.0%} {describe(status)}", file=sys.stderr, flush=True)
            self._printed = time.monotonic()

    def close(self) -> None:
        sys.stderr.flush()


class _Bar:
    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, status: Status) -> None:
        if self._bar is None:
            if status.parts_done == status.parts:
                return
            from tqdm import tqdm

            self._bar = tqdm(total=1.0, bar_format="{percentage:3.0f}%|{bar}| {desc}", miniters=0, dynamic_ncols=True)
        self._bar.set_description_str(describe(status), refresh=False)
        self._bar.update(status.share_done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def showing(progress: bool | Callable[[Status], object]) -> Iterator[Callable[[Status], object]]:
    if callable(progress) or not progress:
        yield progress or (lambda _: None)
        return
    display = _Bar() if sys.stderr.isatty() or "ipykernel" in sys.modules else _Lines()
    try:
        yield display
    finally:
        display.close()
