"""`prep wer`."""

from typing import TYPE_CHECKING

import click

from prep.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from prep.analysis.wer import Difference, Score


@click.command(short_help="Transcribe a dataset with Whisper and report its word error rate.")
@click.argument("outs", nargs=-1, required=True, metavar="OUT [OUT2]...")
@click.option("--model", required=True, metavar="NAME", help="A folder, or a name such as openai/whisper-tiny.")
@click.option("--split", multiple=True, metavar="NAME", help="Score only this split.  [default: all]")
@click.option("--language", metavar="NAME", help="Such as en or German.  [default: detected in each clip]")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Score a sample of N clips, the same each time.")
@json_option
def wer(
    outs: tuple[str, ...], model: str, split: tuple[str, ...], language: str | None, limit: int | None, as_json: bool
) -> None:
    """Score stored features against their text. Later datasets are compared with the first, clip by clip."""
    from prep.analysis.wer import word_error_rate

    result = word_error_rate(outs, model, split=split or None, language=language, limit=limit)
    if as_json:
        print_json(result)
        return
    print_table([("model", f"{result.model} at {result.revision[:12]}"), ("language", result.language)])
    for score in result.datasets:
        click.echo()
        _print_score(score, result.language)


def _print_score(score: "Score", language: str) -> None:
    errors = f"{score.substitutions:,} substituted, {score.deletions:,} deleted, {score.insertions:,} inserted"
    speeds = ", ".join(f"{rate:.2%} at {speed}" for speed, rate in score.wer_by_speed.items())
    span = f" (95% interval {score.interval[0]:.2%} to {score.interval[1]:.2%})" if score.interval else ""
    scored = {
        "over 30 s, decoded window by window": score.long_form,
        "heard as another language (see --language)": sum(clip.language != language for clip in score.clips),
        "stopped in a loop or at the token limit": score.stopped,
    }
    not_scored = {
        "without text": score.without_text,
        "past --limit or not in every dataset": score.left_out,
        "rejected by the build": score.rejected,
    }
    print_table(
        [
            ("dataset", score.dataset),
            ("changed", ", ".join(f"{name} = {value}" for name, value in score.changed_settings.items())),
            ("scored", _counts({"clips": score.scored} | scored)),
            ("not scored", _counts(not_scored)),
            ("words", f"{score.words:,}: {errors}"),
            ("WER", f"{score.wer:.2%}{span}"),
            ("by speed", speeds if len(score.wer_by_speed) > 1 else None),
            *(_difference_rows(score.difference) if score.difference else []),
        ]
    )


def _difference_rows(difference: "Difference") -> list[tuple[str, object]]:
    verdict = f"{100 * difference.wer:+.2f} points"
    if difference.interval:
        low, high = difference.interval
        meaning = "worse than" if low > 0 else "better than" if high < 0 else "no clear difference from"
        verdict += f" (95% interval {100 * low:+.2f} to {100 * high:+.2f}): {meaning} the first"
    changes = {
        "transcripts": difference.changed_transcripts,
        "texts (is it the same corpus?)": difference.changed_texts,
    }
    return [("difference", verdict), ("differing", _counts(changes) or "no transcript")]


def _counts(counts: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {name}" for name, count in counts.items() if count)
