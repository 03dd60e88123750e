from argparse import ArgumentParser
from typing import Any

from tenancy import restoring
from tenancy.management.base import XoloCommand
from tenancy.servers import get_server


class Command(XoloCommand):
    help = "Bring a control database that was restored from a backup up to date."

    def add_arguments(self, parser: ArgumentParser) -> None:
        command = self.subcommands(parser)
        command("check", "Abandon the backup's open jobs, and close tenants that have moved since.")
        locate = command("locate", "Say where a tenant has moved since the backup.")
        locate.add_argument("slug")
        locate.add_argument("--server", metavar="NAME", required=True)
        locate.add_argument("--database", metavar="DB", help="default: the name that it had")

    def do_check(self, **_: Any) -> None:
        jobs = restoring.abandon_jobs(self.actor)
        for job in jobs:
            self.say(
                f'Abandoned {job} of "{job.tenant_slug}". Look at its database, then activate it.'
            )
        misplaced = dict(restoring.close_misplaced(self.actor))
        lines = [f'Closed "{slug}": {cause}' for slug, cause in misplaced.items()]
        advice = "Run `restored locate` for each one that has moved, and then activate it."
        self.show(
            {"abandoned": [job.pk for job in jobs], "misplaced": misplaced},
            "\n".join([*lines, advice]) if lines else "Every tenant is where the backup says.",
        )

    def do_locate(self, slug: str, server: str, database: str | None, **_: Any) -> None:
        tenant = restoring.locate_tenant(slug, get_server(server), database, self.actor)
        self.show(tenant.as_dict(), f'Tenant "{slug}" lives on "{server}". Activate it to open it.')
