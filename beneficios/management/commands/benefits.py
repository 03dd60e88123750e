"""Each subcommand imports what only it needs, so that the others start fast."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from beneficios import programs
from beneficios.audit import ledger, reading
from beneficios.configuration import editing, revisions
from beneficios.configuration.changes import Change, summarise
from beneficios.errors import InvalidConfiguration, RecordNotFound
from beneficios.models import Revision
from beneficios.rules.records import SECTIONS
from beneficios.sheets import cells, exporting
from beneficios.sheets.notation import DateOrder, DecimalMark, Notation
from tenancy import credentials
from tenancy.errors import InvalidInput
from tenancy.management.base import Failure, XoloCommand, taking
from tenancy.tenants import get_tenant

CHANGES_SHOWN = 200


def moment(text: str) -> datetime:
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("write it like 2027-03-31 or 2027-03-31T15:00-03:00") from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def change_line(change: Change) -> str:
    fields = (
        f"{name} {cells.write(before) or '(empty)'} -> {cells.write(after) or '(empty)'}"
        for name, before, after in change.differences
    )
    details = f": {'; '.join(fields)}" if change.action == "updated" else ""
    return f'{change.action} {change.record} "{change.code}"{details}'


class Command(XoloCommand):
    help = "Manage a tenant's benefits and resolver keys, and read its audit."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)
        add = taking(subcommand, "slug")
        load = add("import", "Add and update by code, from JSON, CSV or XLSX. All or nothing.")
        load.add_argument("file", help="- for standard input")
        load.add_argument("--replace", action="store_true", help="deactivate unlisted benefits")
        load.add_argument("--dry-run", action="store_true", help="only show the changes")
        load.add_argument("--decimal", choices=get_args(DecimalMark), help="a sheet's decimal mark")
        load.add_argument("--dates", choices=get_args(DateOrder), help="a sheet's order of dates")
        export = add("export", "Print the configuration that the resolver serves.")
        export.add_argument(
            "--format", choices=exporting.CONTENT_TYPES, help="default: by --output, or else json"
        )
        export.add_argument(
            "--records", choices=SECTIONS, default="benefits", help="which of them a CSV holds"
        )
        export.add_argument("--output", metavar="FILE", type=Path, help="a file that is not there")
        add("history", "List the configuration's versions.")
        add("restore", "Make an old version the current one.").add_argument("version", type=int)
        add("enable", "Create the audit table in the tenant's database.")
        key = add("key", "Print a new resolver key, once. The first one enables benefits.")
        key.add_argument("--name", default="", help="who or what will use it")
        key.add_argument("--days", type=int, metavar="N", help="until it expires (default: never)")
        add("keys", "List the resolver keys, without their secrets.")
        add("revoke", "Revoke a resolver key.").add_argument("id", type=int)
        audit = add("audit", "Print the audit as JSON Lines, oldest first.")
        audit.add_argument("--transaction", metavar="ID", default="", help="only this one")
        audit.add_argument("--since", type=moment, metavar="TIME", help="UTC unless it says")
        audit.add_argument("--before", type=moment, metavar="TIME")
        retention = add("retention", "Set how long audit rows are kept.")
        choice = retention.add_mutually_exclusive_group(required=True)
        choice.add_argument("--days", type=int, metavar="N", help="delete rows older than this")
        choice.add_argument("--forever", action="store_true", help="the default")
        subcommand("balance", "Count the audit rows answered, stored, pending and lost.")

    def do_import(
        self, slug: str, file: str, replace: bool, dry_run: bool, decimal: Any, dates: Any, **_: Any
    ) -> None:
        from beneficios.sheets.importing import LARGEST_FILE, read_file

        tenant = get_tenant(slug)
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                content = source.read(LARGEST_FILE + 1)
        except OSError as error:
            raise InvalidInput(f"cannot read {file}: {error.strerror}.") from None
        try:
            entries, unlisted = read_file(content, replace, Notation(decimal, dates))
            if dry_run:
                changes = editing.preview(tenant, entries, unlisted)
            else:
                title = f"Imported {Path(file).name!r}"
                changes = editing.apply(tenant, entries, unlisted, self.actor, title)
        except InvalidConfiguration as error:
            problems = [problem._asdict() for problem in error.problems]
            message = f"nothing was imported.\n{error.message}"
            raise Failure(error.code, message, {"problems": problems}) from None
        self.show_changes(slug, changes, dry_run)

    def show_changes(self, slug: str, changes: list[Change], dry_run: bool = False) -> None:
        version, _ = revisions.current(get_tenant(slug))
        ending = "Nothing was saved." if dry_run else f"The configuration is at version {version}."
        lines = [change_line(change) for change in changes[:CHANGES_SHOWN]]
        if len(changes) > CHANGES_SHOWN:
            lines.append(f"...and {len(changes) - CHANGES_SHOWN:,} more, which --json lists.")
        listed = [change.as_dict() for change in changes] if self.json else []
        self.show(
            {"version": version, "dry_run": dry_run, "changes": listed},
            "\n".join([*lines, f"{summarise(changes)} {ending}"]),
        )

    def do_export(
        self, slug: str, format: str | None, records: str, output: Path | None, **_: Any
    ) -> None:
        suffix = output.suffix.lower().removeprefix(".") if output else ""
        kind = format or (suffix if suffix in exporting.CONTENT_TYPES else "json")
        unprintable = kind != "json" if self.json else kind == "xlsx" and sys.stdout.isatty()
        if unprintable and not output:
            raise InvalidInput(f"name a file for the {kind.upper()} with --output.")
        content = exporting.export(revisions.current(get_tenant(slug))[1], kind, records)
        if not output:
            sys.stdout.buffer.write(content)
            return
        try:
            with output.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise InvalidInput(f"cannot create {output}: {error.strerror}.") from None
        self.show({"file": str(output)}, f"Wrote {output}.")

    def do_history(self, slug: str, **_: Any) -> None:
        history = Revision.objects.filter(tenant=get_tenant(slug)).defer("document")
        rows = [
            {
                "version": each.version,
                "at": each.created_at.isoformat(timespec="seconds"),
                "by": each.actor,
                "summary": each.summary,
            }
            for each in history
        ]
        self.show_table(rows, ["version", "at", "by", "summary"], "No configuration yet.")

    def do_restore(self, slug: str, version: int, **_: Any) -> None:
        revision = revisions.get_revision(get_tenant(slug), version)
        self.show_changes(slug, editing.restore(revision, self.actor))

    def do_enable(self, slug: str, **_: Any) -> None:
        programs.enable(get_tenant(slug), self.actor)
        self.show({"enabled": True}, f'Benefits are enabled for "{slug}".')

    def do_key(self, slug: str, name: str, days: int | None, **_: Any) -> None:
        tenant = get_tenant(slug)
        was_enabled = programs.is_enabled(tenant)
        key, secret = programs.issue_key(tenant, name, days, self.actor)
        if not was_enabled:
            self.say(f'Enabled benefits for "{slug}": its database now has the audit table.')
        self.show(key.as_dict() | {"key": secret}, secret)

    def do_keys(self, slug: str, **_: Any) -> None:
        self.show_table(
            [key.as_dict() for key in get_tenant(slug).resolver_keys.all()],
            ["id", "name", "starts_with", "state", "expires_at"],
            "No keys. `benefits key` makes one.",
        )

    def do_revoke(self, slug: str, id: int, **_: Any) -> None:
        if not (key := get_tenant(slug).resolver_keys.filter(pk=id).first()):
            raise RecordNotFound(f'tenant "{slug}" has no key {id}. `benefits keys` lists them.')
        credentials.revoke(key, self.actor)
        self.show(key.as_dict(), f"Revoked {key}")

    def do_audit(self, slug: str, transaction: str, since: Any, before: Any, **_: Any) -> None:
        found = reading.every_decision(get_tenant(slug), reading.Search(transaction, since, before))
        lines = map(reading.as_json, found)
        if self.json:
            self.stdout.write(f"[{','.join(lines)}]")
        for line in lines:
            self.stdout.write(line)

    def do_retention(self, slug: str, days: int | None, **_: Any) -> None:
        message = programs.set_retention(get_tenant(slug), days, self.actor)
        self.show({"retention_days": days}, message)

    def do_balance(self, **_: Any) -> None:
        self.show_fields(dict(ledger.balance()._asdict()))
