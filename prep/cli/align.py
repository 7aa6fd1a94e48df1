"""`prep align`."""

from typing import TYPE_CHECKING, Any

import click

from prep.cli.output import json_option, print_json, print_table
from prep.cli.spec import set_option

if TYPE_CHECKING:
    from prep.analysis.align import Alignment
    from prep.analysis.align.compare import Comparison

_SHOWN_VALUES = 5


@click.command(short_help="Show each stage of a front end, and where another parts from it.")
@click.argument("audio")
@click.option("--spec", "source", metavar="SPEC", required=True, help="A preset or a spec file.")
@set_option
@click.option("--frame", type=click.IntRange(0), metavar="N", help="The frame to follow, instead of the first.")
@click.option("--against", metavar="SPEC|FILE.npz", help="Another spec, or another program's stages.")
@click.option("--tolerance", type=click.FloatRange(0), metavar="SHARE", help="The relative error allowed: 2e-4.")
@click.option("--save", metavar="FILE.npz", help="Store the stages.")
@click.option("--plot", metavar="FILE.png", help="Draw the stages. Needs matplotlib.")
@json_option
def align(audio: str, source: str, assignments: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Follow one frame of AUDIO through a front end: samples, windowed, power, mel, log_mel, then all the features.

    An .npz for --against holds any of these stages under these names.
    """
    from prep.analysis.align import align
    from prep.analysis.align.plot import plot_stages
    from prep.analysis.align.stages import save_stages
    from prep.errors import UsageError
    from prep.locations import absolute, redact
    from prep.spec import Spec

    against, save = options["against"], options["save"]
    if save and not save.lower().endswith(".npz"):
        raise UsageError("--save takes the name of an .npz file")
    if save and against and absolute(save) == absolute(against):
        raise UsageError("--save would overwrite the stages given to --against: choose another name")
    result = align(audio, Spec.load(source).override(assignments), against, options["frame"], options["tolerance"])
    if options["plot"]:
        names = redact(" ".join([source, *assignments])), redact(against or "")
        diverging = [comparison.stage for comparison in result.comparisons if not comparison.agrees]
        plot_stages(options["plot"], result.ours, result.theirs, names, diverging)
    if save:
        save_stages(save, result.ours, result.frame)
    (_print_json if as_json else _print_text)(result)


def _print_json(result: "Alignment") -> None:
    from prep.analysis.align.stages import summarize

    stages = {
        stage: summarize(values)._asdict() | ({} if stage in ("samples", "features") else {"values": values.tolist()})
        for stage, values in result.ours.items()
    }
    facts: dict[str, Any] = {"frame": result.frame, "stages": stages}
    if result.theirs is not None:
        first = result.first_divergence
        facts["comparisons"] = [comparison._asdict() for comparison in result.comparisons]
        facts |= {"first_divergence": first and first.stage, "causes": result.causes}
    print_json(facts)


def _print_text(result: "Alignment") -> None:
    from prep.analysis.align.stages import summarize
    from prep.spec.values import brief_value

    rows = [(f"frame {result.frame}", f"{'shape':<12} {'min':>13} {'max':>13} {'mean':>13}  first values")]
    for stage, values in result.ours.items():
        shape, *numbers = summarize(values)
        first_values = " ".join(f"{value:.6g}" for value in values.ravel()[:_SHOWN_VALUES])
        rows.append((stage, f"{list(shape)!s:<12} {' '.join(f'{n:13.8g}' for n in numbers)}  {first_values}"))
    print_table(rows)
    if result.theirs is None:
        return
    click.echo()
    print_table(
        (each.stage, f"{'agrees' if each.agrees else 'DIVERGES':<8}  {_how(each)}") for each in result.comparisons
    )
    if not (first := result.first_divergence):
        click.echo("\nEvery stage that was compared agrees.")
        return
    differences = result.differences or {}
    causes = [
        f"{name} ({' vs '.join(map(brief_value, differences[name]))})" if name in differences else name
        for name in result.causes
    ]
    click.echo(f"\nThe first stage that diverges is {first.stage}: {_how(first)}.")
    click.echo(f"Settings that can cause it: {', '.join(causes)}.")
    if first.stage == "features" and len(result.comparisons) > 1:
        click.echo(f"Frame {result.frame} does not show it. If it is not a whole-clip setting, try another --frame.")


def _how(comparison: "Comparison") -> str:
    parts = []
    if comparison.shape != comparison.their_shape:
        parts.append(f"shape {list(comparison.shape)} vs {list(comparison.their_shape)}")
    if comparison.worst_at is not None:
        where = f" at {list(comparison.worst_at)}" if comparison.max_error else ""
        errors = f"max error {comparison.max_error:.3g}{where}, relative error {comparison.relative_error:.2g}"
        parts.append(f"where both have values, {errors}" if parts else errors)
    return "; ".join([*parts, *filter(None, [comparison.pattern])])
