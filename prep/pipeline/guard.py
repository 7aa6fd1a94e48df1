"""Stop an update that looks like an accident, such as an unmounted disk, before it removes stored clips."""

from collections.abc import Iterable

from prep.errors import PrepError
from prep.pipeline.task import PASSING, Receipt
from prep.store.manifest import Input, Manifest

_MAX_SHARE_LOST = 0.1


def _stop(cause: str) -> PrepError:
    return PrepError(f"{cause}. The dataset is unchanged: check the input, or give --prune if this is meant")


class Guard:
    def __init__(
        self, manifest: Manifest | None, receipts: Iterable[Receipt], inputs: list[Input], prune: bool
    ) -> None:
        self._receipts, self._prune = list(receipts), prune
        self._stored = set().union(*(receipt.origins for receipt in self._receipts))
        now = {item.location: item.clips for item in inputs}
        before = [item.location for item in manifest.inputs if item.clips] if manifest else []
        self._dropped = [location for location in before if location not in now]
        self._emptied = [location for location in before if now.get(location) == 0]

    def check_plan(self, clip_ids: set[str]) -> None:
        """`clip_ids` are those that can still have a row."""
        if self._prune:
            return
        if self._emptied:
            raise _stop(f"the input {self._emptied[0]} has no clips any more")
        lost = self._stored - clip_ids
        if lost and (self._dropped or len(lost) > _MAX_SHARE_LOST * len(self._stored)):
            cause = f"{self._dropped[0]} is no longer an input, and " if self._dropped else ""
            raise _stop(f"{cause}{len(lost):,} of {len(self._stored):,} stored clips would go, such as {min(lost)!r}")

    def check_result(self, receipts: list[Receipt]) -> None:
        if not self._stored:
            return
        stored = set().union(*(receipt.origins for receipt in receipts))
        for line in (line for receipt in receipts for line in receipt.all_rejections):
            # Workers keep the rows of a clip that they cannot read, unless other rows are asked of it now.
            if line.reason in PASSING and line.id in self._stored and line.id not in stored and not self._prune:
                raise _stop(f"the stored clip {line.id!r} must be made again and cannot be read ({line.detail})")
        self.check_plan(stored)
        if self._dropped and not self._prune:  # a corpus that has only moved gives the same rows
            before = {row for receipt in self._receipts for row in receipt.digests}
            changed = before.difference(*(receipt.digests for receipt in receipts))
            if len(changed) > _MAX_SHARE_LOST * len(before):
                raise _stop(f"the input is another one than {self._dropped[0]}: {len(changed):,} stored clips differ")
