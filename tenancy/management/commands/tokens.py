from argparse import ArgumentParser
from typing import Any

from tenancy import credentials
from tenancy.errors import InvalidInput
from tenancy.management.base import XoloCommand
from tenancy.models.tokens import ApiToken
from tenancy.scopes import SCOPES
from tenancy.tenants import get_tenant


class Command(XoloCommand):
    help = "Create, list and revoke the tokens of /api/v1/ and /metrics."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommands(parser)
        create = add("create", "Print a new token, once.")
        create.add_argument("name", help="who or what will use it")
        create.add_argument(
            "--scope", action="append", required=True, choices=SCOPES, help="repeat for several"
        )
        create.add_argument("--tenant", metavar="SLUG", help="limit it to this tenant")
        create.add_argument(
            "--days",
            type=int,
            metavar="N",
            default=credentials.TOKEN_DAYS,
            help="until it expires (default: %(default)s)",
        )
        add("list", "List the tokens, without their secrets.")
        add("revoke", "Revoke a token.").add_argument("id", type=int)

    def do_create(self, name: str, scope: list[str], tenant: str, days: int, **_: Any) -> None:
        limit = get_tenant(tenant) if tenant else None
        token, secret = credentials.issue_token(name, scope, limit, days, self.actor)
        self.show(token.as_dict() | {"token": secret}, secret)

    def do_list(self, **_: Any) -> None:
        self.show_table(
            [token.as_dict() for token in ApiToken.objects.select_related("tenant")],
            ["id", "name", "starts_with", "state", "tenant", "expires_at", "scopes"],
            "No tokens. `tokens create` makes one.",
        )

    def do_revoke(self, id: int, **_: Any) -> None:
        if not (token := ApiToken.objects.filter(pk=id).first()):
            raise InvalidInput(f"no token has the id {id}. `tokens list` shows them.")
        credentials.revoke(token, self.actor)
        self.show(token.as_dict(), f"Revoked {token}")
