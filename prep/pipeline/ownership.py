"""A build writes only into a folder that is empty or its own, and never mixes two front ends or decoders."""

from collections.abc import Mapping
from typing import Any

import msgspec

from prep.errors import PrepError, UsageError
from prep.spec import Spec, preset_name
from prep.store.folder import Folder, read_if_present
from prep.store.manifest import Manifest, find_manifest, pretty_json, spec_json
from prep.store.rows import Storage

_SYSTEM_LITTER = {".DS_Store", "Thumbs.db", "lost+found"}
_OWN_WORK = {"lock", "status.json", "staging", "receipts"}


class Settings(msgspec.Struct, frozen=True):
    """What stays the same for the life of a dataset. .work/plan.json holds it until the manifest does."""

    spec: Spec
    storage: Storage
    decoder: dict[str, str]


class _Plan(Settings, frozen=True):
    receipts: list[str]


def _differences(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str:
    def short(value: Any) -> str:
        return text if len(text := str(value)) < 60 else text[:56] + " ..."

    names = [name for name in {**theirs, **ours} if theirs.get(name) != ours.get(name)]
    return "; ".join(f"{name} is {short(theirs.get(name))} there and {short(ours.get(name))} here" for name in names)


def _spec_differences(theirs: Spec, ours: Spec) -> str:
    settings = _differences(theirs.to_dict(), ours.to_dict())
    there, here = map(preset_name, (theirs, ours)) if settings else (None, None)
    return f"{there}, not {here}: {settings}" if there and here else settings


def _refuse_foreign(folder: Folder) -> None:
    if not folder.is_remote and folder.root.is_file():
        raise UsageError(f"{folder} is a file: give a new or empty folder for the output")
    entries = folder.sizes(folder.root).keys() - _SYSTEM_LITTER
    work = {name for name in folder.sizes(folder.work) if not name.startswith("lease-")}
    if entries - {".work"} or work - _OWN_WORK:
        raise UsageError(f"{folder} is not empty, and not a melprep dataset: give a new or empty folder for the output")


def check_ownership(folder: Folder, settings: Settings) -> Manifest | None:
    """Raise unless a build with these settings may write to the folder. Returns its manifest, if it has one."""
    try:
        manifest = find_manifest(folder)
    except PrepError as error:
        raise UsageError(f"{error}. Build into a new folder") from None
    plan = None if manifest else read_if_present(folder.plan)
    if not manifest and not plan:
        _refuse_foreign(folder)
        return None
    try:
        found = manifest or msgspec.json.decode(plan or b"", type=Settings)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"the plan in {folder} is damaged, or not melprep's ({error}): build into a new folder"
        ) from None
    for what, differences in [
        ("another spec", _spec_differences(found.spec, settings.spec)),
        ("other storage options", _differences(*map(msgspec.structs.asdict, (found.storage, settings.storage)))),
        ("another decoder", _differences(found.decoder, settings.decoder)),
    ]:
        if differences:
            raise UsageError(
                f"{folder} holds a dataset with {what} ({differences}): match it, or build into a new folder"
            )
    return manifest


def claim(folder: Folder, settings: Settings, receipts: list[str]) -> None:
    """Write the plan, which marks the folder as this dataset's, and then all that shows outside .work/."""
    folder.write(folder.plan, pretty_json(_Plan(settings.spec, settings.storage, settings.decoder, receipts)))
    folder.update(folder.spec, spec_json(settings.spec))
    folder.make(folder.stats)
