"""`prep spec`: list, show and compare front ends."""

import click

from prep.cli.output import json_option, print_json, print_table
from prep.cli.spec_import import import_

set_option = click.option(
    "--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Change a setting, such as n_mels=40. Repeatable."
)


@click.group()
def spec() -> None:
    """List, show and compare front ends."""


spec.add_command(import_)


@spec.command("list")
@json_option
def list_presets(as_json: bool) -> None:
    """List the presets and the models that they serve."""
    from prep.spec import Spec, preset_models, preset_names

    presets = {name: Spec.load(name) for name in preset_names()}
    if as_json:
        print_json(
            [
                {
                    "name": name,
                    "models": preset_models(name),
                    "sample_rate": preset.sample_rate,
                    "dims": preset.dims,
                    "fingerprint": preset.fingerprint,
                }
                for name, preset in presets.items()
            ]
        )
    else:
        print_table(
            (name, f"{preset.sample_rate:>5} Hz  {preset.dims:>3} dims  {preset_models(name)}")
            for name, preset in presets.items()
        )


@spec.command()
@click.argument("source", metavar="SPEC")
@set_option
@json_option
def show(source: str, assignments: tuple[str, ...], as_json: bool) -> None:
    """Print every setting of a preset, a spec file or a dataset, as a spec file."""
    from prep.frontend.tables import empty_filters
    from prep.spec import Spec, preset_name

    shown = Spec.load(source).override(assignments)
    preset, empty = preset_name(shown), empty_filters(shown)
    if as_json:
        facts = {"fingerprint": shown.fingerprint, "preset": preset, "dims": shown.dims, "empty_mel_filters": empty}
        print_json(facts | {"spec": shown.to_dict()})
        return
    click.echo(
        f"# {preset or 'No preset'}: {shown.dims} dims, {shown.sample_rate / shown.row_hop_samples:g} rows a second"
    )
    click.echo(f"# Fingerprint: {shown.fingerprint}")
    if empty:
        click.echo(f"# All-zero mel filters, counted from 0: {', '.join(map(str, empty))}. Their bands are constant.")
        click.echo("# Keep them for a trained model. For a new one, raise n_fft or fmin, or lower n_mels.")
    click.echo(shown.to_toml(), nl=False)


@spec.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@set_option
@json_option
def diff(first: str, second: str, assignments: tuple[str, ...], as_json: bool) -> None:
    """Print the settings in which two specs differ. --set changes B."""
    from prep.spec import Spec
    from prep.spec.values import brief_value

    differences = Spec.load(first).diff(Spec.load(second).override(assignments))
    if as_json:
        print_json({name: {"a": a, "b": b} for name, (a, b) in differences.items()})
    elif differences:
        print_table((name, f"{brief_value(a)} -> {brief_value(b)}") for name, (a, b) in differences.items())
    else:
        click.echo("The specs are the same.")
