from argparse import ArgumentParser
from functools import partial
from typing import Any

from tenancy.dropping import request_copy_drop
from tenancy.errors import InvalidInput
from tenancy.management.base import XoloCommand
from tenancy.models import KeptCopy


class Command(XoloCommand):
    help = "List and drop the fenced copies that moves have left."

    def add_arguments(self, parser: ArgumentParser) -> None:
        command = self.subcommands(parser)
        command("list", "List the kept copies.")
        drop = command("drop", "Drop a kept copy for good.")
        drop.add_argument("copy", type=int)
        drop.add_argument("--confirm", metavar="DB", default="", help="the name of the database")

    def do_list(self, **_: Any) -> None:
        rows = [
            {
                "copy": copy.pk,
                "tenant": copy.job.tenant_slug,
                "server": copy.server.name,
                "database": copy.name,
                "job": copy.job_id,
                "fenced_at": copy.created_at.isoformat(timespec="seconds"),
            }
            for copy in KeptCopy.objects.all()
        ]
        self.show_table(
            rows, ["copy", "tenant", "server", "database", "fenced_at"], "No kept copies."
        )

    def do_drop(self, copy: int, confirm: str, **_: Any) -> None:
        found = KeptCopy.objects.filter(pk=copy).first()
        if found is None:
            raise InvalidInput(f"there is no kept copy {copy}. `copies list` shows them.")
        self.run_job(partial(request_copy_drop, found, confirm, self.actor))
