from argparse import ArgumentParser
from typing import Any

from tenancy.fleet import batches
from tenancy.management.base import add_background, taking
from tenancy.management.batching import BatchCommand, report
from tenancy.models import Batch

LISTED = 50


class Command(BatchCommand):
    help = "Follow, pause, resume and cancel drains and fleet migrations."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)
        command = taking(subcommand, "batch", type=int)
        subcommand("list", f"List the latest {LISTED} batches.")
        command("show", "Show how a batch is going, and which tenants failed.")
        command("pause", "Start no more tenants. Those under way finish.")
        add_background(command("resume", "Go on, and try the tenants that failed again."))
        command("cancel", "Give up the tenants that are still waiting.")

    def do_list(self, **_: Any) -> None:
        rows = [batch.as_dict() for batch in Batch.objects.select_related("server")[:LISTED]]
        self.show_table(rows, ["batch", "kind", "server", "state"], "No batches yet.")

    def do_show(self, batch: int, **_: Any) -> None:
        self.show(*report(batches.get_batch(batch)))

    def do_pause(self, batch: int, **_: Any) -> None:
        paused = batches.pause(batches.get_batch(batch).pk, self.actor)
        self.show(paused.as_dict(), batches.summary(paused))

    def do_resume(self, batch: int, background: bool, **_: Any) -> None:
        self.run_batch(batches.resume(batches.get_batch(batch), self.actor), background)

    def do_cancel(self, batch: int, **_: Any) -> None:
        cancelled = batches.cancel(batches.get_batch(batch).pk, self.actor)
        self.show(cancelled.as_dict(), batches.summary(cancelled))
