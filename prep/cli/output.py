"""Results go to stdout and messages to stderr. A mistake gets one line and an exit status, never a traceback."""

import logging
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any

import click

from prep.errors import PrepError, UsageError
from prep.locations import redact

FAILED, WRONG_USAGE, TOO_MANY_REJECTED, INTERRUPTED = 1, 2, 3, 130
_EXAMPLES = 10

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(printable(redact(message)))
        self.exit_code = exit_code  # type: ignore[misc]


class Command(click.Command):
    """Turns the failures of the commands below it into messages."""

    def invoke(self, context: click.Context) -> Any:
        logging.getLogger("prep").addHandler(logging.StreamHandler())
        logging.getLogger("prep").propagate = False
        try:
            return super().invoke(context)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            command = (error.ctx or context).command_path
            raise _Failure(f"{error.format_message()} (see `{command} --help`)", WRONG_USAGE) from None
        except PrepError as error:
            raise _Failure(str(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED) from None
        except BrokenPipeError:  # `prep ... | head`: click ends quietly
            raise
        except OSError as error:
            raise _Failure(str(error), FAILED) from None
        except KeyboardInterrupt:
            raise _Failure("interrupted: run the same command again to go on", INTERRUPTED) from None


def run(command: click.Command) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's warning is as good as Ctrl-C
    command(sys.argv[1:])


def printable(text: str) -> str:
    """One line in which a file's name or a transcript cannot steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_json(result: Any) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(result), indent=2))


def print_table(rows: Iterable[tuple[str, object]]) -> None:
    """Names and values. Rows without a value are left out."""
    shown = [(name, value) for name, value in rows if value not in (None, "")]
    width = max(len(name) for name, _ in shown)
    for name, value in shown:
        click.echo(printable(f"{name:<{width}}  {value}"))


def examples(items: list[str]) -> str:
    return ", ".join(items[:_EXAMPLES]) + (", ..." if len(items) > _EXAMPLES else "")


def size(num_bytes: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if num_bytes >= scale:
            return f"{num_bytes / scale:,.1f} {unit}"
    return f"{num_bytes / 1e3:.0f} kB"
