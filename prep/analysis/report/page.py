"""Fill in the page. Jinja escapes every value, and the page's policy allows no script and no request."""

from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import numpy as np

from prep.analysis.report import charts, findings, shards, speakers
from prep.analysis.report.clips import Clips
from prep.analysis.report.findings import Findings, described, first_rejects
from prep.analysis.report.gallery import gallery
from prep.analysis.report.pictures import BLUE_TO_RED, png_uri
from prep.analysis.report.speakers import Voices
from prep.frontend.tables import empty_filters
from prep.locations import storable
from prep.pipeline.progress import hours
from prep.spec import Spec, preset_name
from prep.spec.values import brief_value
from prep.store.stats import merge

_GENERATOR = "melprep report"
_MAX_CHARACTERS = 400
_SPEAKER_ROWS = 5  # at least: a wrong label that is no outlier is nearly always the next in line


def is_report(start: bytes) -> bool:
    return f'<meta name="generator" content="{_GENERATOR}">'.encode() in start[:500]


def render(clips: Clips, voices: Voices | None, found: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / "templates" / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"hours": hours, "visible": _visible, "number": "{:,}".format, "share": _share, "db": _db}
    environment.globals |= {"charts": charts, "findings": findings, "shards": shards, "speakers": speakers}
    spec = clips.manifest.spec
    return environment.get_template("page.html").render(
        generator=_GENERATOR,
        name=storable(clips.folder.root.name),
        manifest=clips.manifest,
        spec=spec,
        preset=preset_name(spec),
        settings=_settings(spec),
        filterbank=charts.filterbank_chart(spec),
        empty_filters=empty_filters(spec),
        found=found,
        rejects=first_rejects(clips),
        voices=voices,
        **(_of_clips(clips, voices) if len(clips) else {}),
    )


def _of_clips(clips: Clips, voices: Voices | None) -> dict[str, Any]:
    spec, snr_db = clips.manifest.spec, clips["snr_db"]
    dimension = "coefficient" if spec.n_mfcc == spec.dims else "mel band" if spec.n_mels == spec.dims else "dimension"
    of_voices: dict[str, Any] = {"similarity": None}
    if voices and len(voices.similarity):
        outliers = voices.outliers()
        of_voices["similarity"] = charts.similarity_chart(voices.similarity, outliers)
        of_voices["runners_up"] = described(clips, voices, voices.runners_up(max(_SPEAKER_ROWS - len(outliers), 0)))
    return of_voices | {
        "duration": charts.duration_chart(clips.duration_s),
        "duration_range": np.percentile(clips.duration_s, [0, 50, 100]),
        "snr": charts.snr_chart(snr_db),
        "median_snr_db": np.median(snr_db),
        "source_rates": zip(*np.unique(clips["source_rate"], return_counts=True), strict=True),
        "dimension": dimension,
        "bands": charts.band_chart(merge(clips.manifest.splits.values()), dimension),
        "shard_map": png_uri(shards.band_shifts(clips.shard_stats), -1.5, 1.5, BLUE_TO_RED),
        "gallery": gallery(clips, voices),
    }


def _settings(spec: Spec) -> list[tuple[str, str, bool]]:
    """Each setting's name, its value, and whether that is the default."""
    values = spec.to_dict()
    return [
        (field.name, brief_value(values[field.name]).strip('"'), getattr(spec, field.name) == field.default)
        for field in msgspec.structs.fields(spec)
    ]


def _visible(text: str) -> str:
    """Users' text at a length that a page can bear, with what would hide or reorder it spelled out."""
    shown = text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
    joiners = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
    return "".join(letter if letter.isprintable() or letter in joiners else ascii(letter)[1:-1] for letter in shown)


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _db(amplitude: float) -> str:
    return f"{20 * np.log10(amplitude):.0f}".replace("-", "\N{MINUS SIGN}") if amplitude else "\N{MINUS SIGN}∞"
