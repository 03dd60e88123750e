"""What the commands that start or resume a batch share."""

from django.template.defaultfilters import filesizeformat

from tenancy.errors import BatchIncomplete
from tenancy.fleet import batches, work
from tenancy.management.base import XoloCommand, cancel_on_signals
from tenancy.models import Batch, BatchItem


def size_text(size: int | None) -> str:
    return "" if size is None else filesizeformat(size).replace("\xa0", " ")


def report(batch: Batch) -> tuple[dict[str, object], str]:
    items = list(batch.items.select_related("target"))
    lines = [
        f"{item} ({item.state}): {item.note}"
        for item in items
        if item.note and item.state != BatchItem.State.WAITING
    ]
    document = batch.as_dict() | {"tenants": [item.as_dict() for item in items]}
    return document, "\n".join([*lines, batches.summary(batch)])


class BatchCommand(XoloCommand):
    def run_batch(self, batch: Batch, background: bool) -> None:
        if background:
            work.in_background(batch)
            self.show(batch.as_dict(), f"Queued {batch}. Follow it with `batches show {batch.pk}`.")
            return
        batch = work.inline(batch, self.actor, self.say, cancel_on_signals)
        resume = f"`batches resume {batch.pk}`"
        problem = {
            Batch.State.PAUSED.value: f"{batch} is paused. {resume} goes on with it.",
            Batch.State.FAILED.value: f"some tenants failed. {resume} tries those again.",
            Batch.State.CANCELLED.value: f"{batch} was cancelled.",
            Batch.State.RUNNING.value: f"{batch} was resumed by someone else, and goes on.",
        }.get(batch.state)
        self.show_outcome(*report(batch), BatchIncomplete(problem) if problem else None)
