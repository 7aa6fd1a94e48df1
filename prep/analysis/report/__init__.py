"""`prep report`: one page on a dataset's health, from its statistics, its scalar columns and a few of its clips."""

import os

import msgspec

from prep.analysis.report.clips import Clips
from prep.analysis.report.findings import Findings, examine
from prep.analysis.report.page import is_report, render
from prep.analysis.report.speakers import compare_voices
from prep.locations import storable
from prep.store.export.target import local_target, write_file
from prep.store.folder import Folder
from prep.store.manifest import load_manifest


def write_report(out: str | os.PathLike[str], path: str | os.PathLike[str]) -> Findings:
    folder = Folder(out)
    manifest, target = load_manifest(folder), local_target(path, folder)
    clips = Clips(folder, manifest)
    voices = compare_voices(clips)
    findings = examine(clips, voices)
    write_file(target, render(clips, voices, findings).encode(), is_report)
    return msgspec.structs.replace(findings, path=storable(str(target)))
