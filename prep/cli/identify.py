"""`prep identify`."""

from typing import TYPE_CHECKING, Any

import click

from prep.cli.output import FAILED, json_option, print_json

if TYPE_CHECKING:
    from prep.analysis.identify import Match


@click.command(short_help="Find the spec that made some features.")
@click.argument("audio")
@click.argument("features")
@click.option("--channel", type=click.IntRange(0, 63), metavar="N", help="Take this channel instead of the downmix.")
@json_option
def identify(audio: str, features: str, channel: int | None, as_json: bool) -> None:
    """Print the spec that turns AUDIO into FEATURES, or say that nothing fits and exit with status 1.

    FEATURES is a .npy file, in either orientation, or a Kaldi text matrix. A few seconds of speech work best.
    """
    from prep.analysis.identify import identify, read_matrix

    match, notes = identify(audio, read_matrix(features), channel)
    fit = match if match and match.fits else None
    if as_json:
        nearest = _facts(match) if match and not fit else None
        print_json({"fits": bool(fit), **(_facts(fit) if fit else {"spec": None}), "nearest": nearest, "notes": notes})
    elif fit:
        click.echo("".join(f"# {line}\n" for line in (_summary(fit), *notes)) + f"\n{fit.spec.to_toml()}", nl=False)
    else:
        click.echo("\n".join(["Nothing fits.", *([f"The nearest is {_summary(match)}"] if match else []), *notes]))
    if not fit:
        raise click.exceptions.Exit(FAILED)


def _summary(match: "Match") -> str:
    from prep.spec.values import brief_value

    changes = ", ".join(f"{name} = {brief_value(value)}" for name, value in match.changes.items())
    errors = f"max error {match.gap.max_error:.1g}, mean {match.gap.mean_error:.1g}"
    return f"{match.preset}{' with ' * bool(changes)}{changes}: {errors}"


def _facts(match: "Match") -> dict[str, Any]:
    return {
        "preset": match.preset,
        "changes": match.changes,
        "max_error": match.gap.max_error,
        "mean_error": match.gap.mean_error,
        "transposed": match.transposed,
        "fingerprint": match.spec.fingerprint,
        "spec": match.spec.to_dict(),
    }
