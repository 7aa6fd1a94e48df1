"""The `prep` command."""

from importlib import import_module

import click

from prep.cli.output import Command, run
from prep.version import __version__

# Each command's module. They import little until the command runs, so `prep --help` can load them all.
_MODULES = {
    "align": "align",
    "build": "build",
    "diff": "inspect",
    "export": "export",
    "identify": "identify",
    "info": "inspect",
    "report": "report",
    "spec": "spec",
    "verify": "inspect",
    "wer": "wer",
}


class _Commands(Command, click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return getattr(import_module(f"prep.cli.{_MODULES[name]}"), name) if name in _MODULES else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="melprep")
def prep() -> None:
    """Turn an audio corpus into exact, reproducible, training-ready log-mel features."""


def main() -> None:
    run(prep)
