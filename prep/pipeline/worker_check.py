"""Whether a worker of a cluster would make the same bytes as the driver, from the same files, in the same place."""

import msgspec

from prep.corpus import Kind
from prep.errors import PrepError
from prep.locations import is_url, locate, redact
from prep.pipeline.environment import identity
from prep.pipeline.task import Task
from prep.store.folder import Folder


class Expectation(msgspec.Struct, frozen=True):
    identity: dict[str, str]
    out: str | None = None  # a folder in which the driver has begun a build
    sources: list[str] = []  # some files that the driver saw: one of them must be there


def expectation(task: Task) -> Expectation:
    clips = task.clips[0], task.clips[len(task.clips) // 2], task.clips[-1]
    seen = [clip.source for clip in clips if clip.source.version and clip.source.kind is not Kind.COMMAND]
    return Expectation(identity(), task.recipe.out, list(dict.fromkeys(source.location for source in seen)))


def check_worker(expected: Expectation) -> str | None:
    """What is wrong with the process that calls this, if anything."""
    for name, version in expected.identity.items():
        if identity().get(name) != version:
            return f"has {name} {identity().get(name)}, and the job was submitted with {version}"
    try:
        if expected.sources and not any(map(_is_there, expected.sources)):
            return f"cannot find the input {redact(expected.sources[0])}"
    except (OSError, PrepError) as error:
        return f"cannot reach the input ({redact(str(error))})"
    if expected.out is None:
        return None
    try:
        folder = Folder(expected.out)
        # A folder of the same name on the worker's own disk would lack both.
        if not (folder.plan.exists() or folder.manifest.exists()):
            return f"does not see the output folder {folder}"
        folder.write(probe := folder.scratch_path(), b"")
        probe.unlink(missing_ok=True)
    except (OSError, PrepError) as error:
        return f"cannot write to the output ({redact(str(error))})"
    return None


def _is_there(location: str) -> bool:
    # A signed URL may allow nothing but the download itself.
    return (is_url(location) and "?" in location) or locate(location).exists()
