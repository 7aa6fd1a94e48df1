"""Drive one build: read the corpus, plan, run the parts that are not finished, commit."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import msgspec

from prep.audio import decoder_versions
from prep.corpus import Corpus, DuplicateIds, read_corpus
from prep.errors import PrepError, Reason, UsageError
from prep.locations import redact
from prep.pipeline import lock, plan
from prep.pipeline.commit import Listing, commit, describe
from prep.pipeline.guard import Guard
from prep.pipeline.history import Finished, Inventory, committed_receipts
from prep.pipeline.job import Job
from prep.pipeline.ownership import Settings, check_ownership, claim
from prep.pipeline.status import Status, Tracker, ended_by, save_status
from prep.pipeline.summary import Summary, summarize
from prep.pipeline.task import Receipt, Recipe, Tally, Task, read_receipt
from prep.store.folder import Folder
from prep.store.manifest import Input, Manifest
from prep.store.rows import Layout

log = logging.getLogger("prep")


class Runner(Protocol):
    """Where tasks run: on this machine or on a cluster."""

    def run(self, tasks: list[Task], done: Callable[[Task, Tally], None]) -> None: ...


def drive(
    job: Job, runner: Runner, observe: Callable[[Status], object] = lambda _: None, detached: bool = False
) -> Summary:
    folder, settings = Folder(job.out), Settings(job.spec, job.storage, decoder_versions())
    with _blaming(folder):
        if not folder.is_remote and lock.is_held(folder):  # spare the user the wait for a large listing
            raise lock.busy(folder)
        is_update = check_ownership(folder, settings) is not None
    corpus = _read(job, is_update)
    layout = Layout(job.spec, job.storage, plan.extra_columns(corpus))
    plan.refuse_derived_collisions(corpus.clips, layout, job.cutting)
    recipe = Recipe(job.out, layout, job.cutting, settings.decoder, job.running.timeout)

    with _blaming(folder), lock.hold(folder) as confirm_lock:
        build = _Build(job, recipe, corpus, folder, check_ownership(folder, settings))
        status = Status(state="running", spec_fingerprint=job.spec.fingerprint, detached=detached)
        tracker = Tracker(folder, status, observe)
        try:
            claim(folder, settings, list(build.parts))
            build.run_parts(runner, tracker)
            manifest = build.commit(confirm_lock)
        except BaseException as error:
            if not isinstance(error, lock.BusyError):  # then the status is another build's
                save_status(folder, ended_by(status, error))
            raise
    return _conclude(job, manifest, tracker.this_run.computed)


@contextmanager
def _blaming(folder: Folder) -> Iterator[None]:
    """Trouble with a source is a rejection, so any other trouble with files is the output's."""
    try:
        yield
    except OSError as error:
        raise PrepError(f"cannot write to {folder} ({redact(str(error))}): mend that, and run it again") from None


@contextmanager
def _without_collections() -> Iterator[None]:
    """A plan has no cycles, and looking for them in a million clips takes a second."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def _read(job: Job, is_update: bool) -> Corpus:
    try:
        corpus = read_corpus(job.inputs, job.listing, job.out)
    except UsageError as error:
        if not is_update or isinstance(error, DuplicateIds):
            raise
        raise UsageError(
            f"{error} (the dataset is unchanged; to drop an input, leave it out and give --prune)"
        ) from None
    if not corpus.clips and not corpus.rejected and not is_update:
        skipped = f" ({corpus.skipped_files:,} other files were skipped)" if corpus.skipped_files else ""
        raise UsageError(f"there is no audio in {', '.join(map(redact, job.inputs))}{skipped}: check the path")
    return corpus


class _Build:
    """The plan of one run. Making it changes nothing that a reader sees."""

    @_without_collections()
    def __init__(self, job: Job, recipe: Recipe, corpus: Corpus, folder: Folder, manifest: Manifest | None) -> None:
        self._job, self._recipe, self._folder = job, recipe, folder
        inputs = [Input(redact(location), count) for location, count in zip(job.inputs, corpus.counts, strict=True)]
        self._listing = Listing(inputs, plan.rejected_unopened(corpus), corpus.skipped_files, corpus.unlisted_files)
        self._committed = committed_receipts(folder, manifest)
        self._guard = Guard(manifest, self._committed.values(), inputs, job.running.prune)
        if manifest:
            self._guard.check_plan({clip.id for clip in corpus.clips if clip.source.size >= 0})
        homes = {name: receipt.part for receipt in self._committed.values() for name in receipt.stamps}
        parts = plan.plan_parts(corpus.clips, recipe.layout, job.cutting, homes)
        self.parts = {part.receipt_name(recipe.layout, job.cutting): part for part in parts}
        self._finished: dict[str, Finished] = {}

    def run_parts(self, runner: Runner, tracker: Tracker) -> None:
        tasks = self._tasks()
        total = sum(part.estimated_bytes for part in self.parts.values())
        shares = {name: part.estimated_bytes / total for name, part in self.parts.items()}
        done = sum((part.tally for part in self._finished.values()), Tally(rejected=len(self._listing.rejected)))
        tracker.start(len(self.parts), len(self._finished), sum(shares[name] for name in self._finished), done)
        if tasks:
            tasks.sort(key=lambda task: -shares[task.receipt])  # a long recording must not start last
            runner.run(tasks, lambda task, tally: tracker.part_done(shares[task.receipt], tally))

    def _tasks(self) -> list[Task]:
        """A task for each part that is not finished. The others are noted."""
        folder, inventory = self._folder, Inventory(self._folder)
        on_disk = folder.sizes(folder.receipts)
        earlier = {receipt.part: name for name, receipt in self._committed.items() if inventory.has_shards(receipt)}

        def look(name: str) -> Finished | None:
            return inventory.finished(self._receipt(name)) if name in on_disk else None

        tasks = []
        for (name, part), found in zip(self.parts.items(), folder.map(look, self.parts), strict=True):
            # Only running a command again tells whether its output has changed, so each update does.
            unknowable = found and name in self._committed and 0 in found.receipt.stamps.values()
            if found and found.receipt.is_settled and not unknowable:
                self._finished[name] = found
            else:
                previous = name if found else earlier.get(part.number)
                tasks.append(Task(self._recipe, part.number, name, part.clips, previous))
        return tasks

    def _receipt(self, name: str) -> Receipt | None:
        return self._committed.get(name) or read_receipt(self._folder, name)

    def commit(self, confirm_lock: Callable[[], None]) -> Manifest:
        folder, inventory = self._folder, Inventory(self._folder)

        def collect(name: str) -> Finished:
            if found := self._finished.get(name) or inventory.finished(read_receipt(folder, name)):
                return found
            raise PrepError(f"the files of part {self.parts[name].number} are not in {folder}: run the build again")

        parts = folder.map(collect, self.parts)
        self._guard.check_result([part.receipt for part in parts])
        manifest, rejected_lines = describe(self._job, self._recipe, self._listing, parts)
        confirm_lock()
        commit(folder, inventory, manifest, rejected_lines, list(self.parts))
        if unchecked := [line for part in parts for line in part.receipt.unchecked]:
            log.warning(
                f"{len(unchecked):,} clips keep their earlier rows because their audio could not be read, such as "
                f"{unchecked[0].id!r} ({unchecked[0].detail}): the next build tries them again"
            )
        return manifest


def _conclude(job: Job, manifest: Manifest, computed: int) -> Summary:
    totals = manifest.totals
    failed = totals.rejected - totals.rejected_by_reason.get(Reason.FILTERED, 0)
    over_budget = failed > job.running.max_rejected * (totals.stored + totals.rejected)
    if over_budget:
        log.warning(
            f"{failed:,} of {totals.stored + totals.rejected:,} clips were rejected, more than --max-rejected "
            f"{job.running.max_rejected:g} allows: rejected.jsonl has the reasons"
        )
    elif not totals.stored:
        log.warning("the dataset is empty: no clip passed the filters")
    return msgspec.structs.replace(summarize(manifest), computed=computed, too_many_rejected=over_budget)
