from argparse import ArgumentParser
from typing import Any

from tenancy import encryption, rotation
from tenancy.management.base import XoloCommand, add_json


class Command(XoloCommand):
    help = "Encrypt every stored password with the newest key, while the service runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--new-key", action="store_true", help="first add a key to the file in XOLO_HOME"
        )
        add_json(parser)

    def do_command(self, new_key: bool, **_: Any) -> None:
        rotated = rotation.rotate(new_key)
        older = len(encryption.keys()) - 1
        advice = (
            f"Only the first key in {encryption.key_source()} is in use now. "
            "Keep the others for as long as a backup needs them."
            if older
            else "There is only one key. docs/access.md shows how to add another."
        )
        self.show(
            {"rotated": rotated, "older_keys": older},
            f"Encrypted {rotated:,} passwords with the newest key. {advice}",
        )
