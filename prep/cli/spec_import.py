"""`prep spec import`."""

import sys

import click

from prep.cli.output import json_option, print_json, printable


@click.command("import", short_help="Make a spec from another program's config file.")
@click.argument("file")
@click.option("--kind", type=click.Choice(["fbank", "mfcc"], False), help="Which Kaldi program reads the file.")
@click.option("--sample-rate", type=int, metavar="HZ", help="For lhotse's extractors that have no rate of their own.")
@json_option
def import_(file: str, kind: str | None, sample_rate: int | None, as_json: bool) -> None:
    """Print FILE as a spec in TOML.

    FILE is a Hugging Face preprocessor_config.json, processor_config.json or model folder, a Kaldi .conf, the YAML of
    a lhotse extractor, or the config.json of HiFi-GAN or BigVGAN. A setting that a spec cannot follow is an error.
    """
    from prep.spec import preset_name
    from prep.spec.importers import import_spec

    spec, file_format, notes = import_spec(file, kind, sample_rate)
    preset = preset_name(spec)
    if as_json:
        names = {"format": file_format, "preset": preset, "fingerprint": spec.fingerprint}
        print_json(names | {"notes": notes, "spec": spec.to_dict()})
        return
    title = f"Imported from a {file_format} config" + (f"; equal to the preset {preset}." if preset else ".")
    comments = "".join(f"# {printable(line)}\n" for line in (title, *notes))
    click.echo(f"{comments}\n{spec.to_toml()}", nl=False)
    if not sys.stdout.isatty():  # the comments went into a file
        click.echo("".join(f"{printable(note)}\n" for note in notes), nl=False, err=True)
