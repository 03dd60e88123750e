from argparse import ArgumentParser
from functools import partial
from typing import Any

from tenancy.management.base import XoloCommand, add_background, add_json
from tenancy.management.moving import add_move_options, move_options
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.moves.preflight import Report, preview
from tenancy.servers import get_server
from tenancy.tenants import get_tenant


class Command(XoloCommand):
    help = "Move a tenant's database to another server. Ctrl-C rolls the move back."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug")
        parser.add_argument("--to", metavar="NAME", required=True, help="the target server")
        method = parser.add_mutually_exclusive_group()
        method.add_argument(
            "--live", action="store_true", help="keep the tenant open but for one short pause"
        )
        method.add_argument(
            "--rebuild",
            action="store_true",
            help="take the schema from the tenant's migrations; needed to change engine",
        )
        add_move_options(parser)
        parser.add_argument(
            "--hold", action="store_true", help="once caught up, wait for `jobs cutover`"
        )
        parser.add_argument(
            "--batch-size",
            type=int,
            metavar="N",
            default=MoveOptions.batch_size,
            help="rows at a time in a rebuild (default: %(default)s)",
        )
        parser.add_argument("--dry-run", action="store_true", help="run the preflight only")
        add_background(parser)
        add_json(parser)

    def do_command(self, slug: str, to: str, dry_run: bool, background: bool, **given: Any) -> None:
        options = move_options(given)
        tenant, target = get_tenant(slug), get_server(to)
        if dry_run:
            self.show_report(preview(tenant, target, options))
        else:
            self.run_job(partial(request_move, slug, target, options, self.actor), background)

    def show_report(self, report: Report) -> None:
        lines = [report.headline, *(f"Note: {note}" for note in report.findings.notes)]
        if not (refusal := report.refusal()):
            lines.append("Nothing blocks the move.")
        self.show_outcome(report.as_dict(), "\n".join(lines), refusal)
