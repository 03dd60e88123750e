from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from tenancy.errors import WrongState
from tenancy.management.base import XoloCommand
from xolo import demo


class Command(XoloCommand):
    help = "Fill the embedded set-up with demo data, and print a login."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind", metavar="HOST:PORT", default="127.0.0.1:8000", help="as for `serve`"
        )

    def do_command(self, bind: str, **_: Any) -> None:
        if not settings.XOLO_EMBEDDED:
            raise WrongState("the demo adds a superuser, so it refuses XOLO_DATABASE_URL.")
        for line in demo.seed(f"http://{bind}"):
            self.show(None, line)
