"""What a live move needs beyond a clone. It changes nothing."""

import re
import secrets
from contextlib import closing

from psycopg import Rollback

from tenancy.engines.base import Findings, Login
from tenancy.engines.live import LiveLimits, report_pause
from tenancy.engines.postgres import privileges
from tenancy.engines.postgres.connection import IMPATIENT, UNHINDERED, Server, Session, ident
from tenancy.engines.postgres.live import objects
from tenancy.engines.postgres.live.tables import Split, split_tables
from tenancy.errors import EngineError

FREE = "SELECT current_setting(%s)::int - count(*) FROM {}"
WORKERS = "pg_stat_subscription WHERE pid IS NOT NULL"
OWNERS = """SELECT DISTINCT pg_get_userbyid(relowner) FROM pg_class
            WHERE oid = ANY(%s::text[]::regclass[])"""
ANY_STANDBY = re.compile(r'(^|[\s,(])"?\*"?($|[\s,)])')
HAS_MONEY = """
    SELECT true FROM pg_attribute WHERE atttypid IN ('money'::regtype, 'money[]'::regtype)
    UNION SELECT true FROM pg_type WHERE typbasetype = 'money'::regtype
"""


def check(
    source: Server, target: Server, database: str, limits: LiveLimits, findings: Findings
) -> None:
    can_stream = check_source(source, database, limits, findings)
    can_subscribe = check_target(target, findings)
    with closing(source.connect(database, source.require(database).charset, IMPATIENT)) as inside:
        split = split_tables(inside)
        check_publishing(source, inside, split, findings)
    report_pause(split.reasons, split.late_ms, limits, findings)
    if split.late and not objects.may_act_as_replica(target):
        grant = (
            f"GRANT SET ON PARAMETER session_replication_role TO {privileges.admin_name(target)}"
        )
        privileges.needs(target, findings, "copy a table again without its triggers", grant)
    check_text_forms(source, target, database, findings)
    if can_stream and can_subscribe:
        check_route(source, target, database, findings)


def needs_setting(server: Server, findings: Findings, why: str, setting: str) -> None:
    findings.block(
        f'server "{server.name}" {why}. Run there: ALTER SYSTEM SET {setting}; then restart it.'
    )


def has_room(server: Server, findings: Findings, setting: str, used: str, wanted: int = 1) -> bool:
    free = server.admin.value(FREE.format(used), [setting])
    if free < wanted:
        enough = int(server.admin.value(f"SHOW {setting}")) - free + wanted
        needs_setting(server, findings, f"has too low a {setting}", f"{setting} = {enough}")
    return bool(free >= wanted)


def wal_limit_mb(source: Server) -> int:
    """Negative where there is none."""
    query = "SELECT setting::int FROM pg_settings WHERE name = 'max_slot_wal_keep_size'"
    return int(source.admin.value(query))


def check_source(source: Server, database: str, limits: LiveLimits, findings: Findings) -> bool:
    if source.admin.value("SHOW wal_level") != "logical":
        needs_setting(source, findings, "does not log enough to replicate", "wal_level = logical")
    if wal_limit_mb(source) < 0 and limits.max_wal_mb is None:
        findings.block(
            f'server "{source.name}" has no max_slot_wal_keep_size, so a mover that died could let '
            "its disk fill. Run there: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT "
            "pg_reload_conf(). Or waive that with --max-wal-mb, which the mover itself enforces."
        )
    if ANY_STANDBY.search(source.admin.value("SHOW synchronous_standby_names")):
        findings.block(
            f'server "{source.name}" has * in synchronous_standby_names, so the move\'s '
            "subscription could count as a standby, and confirm every database's commits in place "
            "of a real one. Name the standbys in that setting, or move without --live."
        )
    has_room(source, findings, "max_replication_slots", "pg_replication_slots")
    # One holds the snapshot while the other tries the route.
    if not has_room(source, findings, "max_wal_senders", "pg_stat_replication", 2):
        return False
    try:
        # Tried, not looked up: hosted services grant it through roles of their own.
        source.connect(database, replication=True).close()
    except EngineError as error:
        if source.account.rolsuper or source.account.rolreplication:
            findings.block(error.message)
        privileges.needs_attribute(source, findings, "REPLICATION", "create a replication slot")
        return False
    if not objects.may_create_user(source):
        findings.notes.append(
            f'The admin of server "{source.name}" cannot create a replication user, so the '
            "subscription on the target holds that admin's own password until the move ends."
        )
    return True


def check_target(target: Server, findings: Findings) -> bool:
    major = target.admin.major
    origins = "max_active_replication_origins" if major >= 18 else "max_replication_slots"
    has_room(target, findings, origins, "pg_replication_origin")
    has_room(target, findings, "max_logical_replication_workers", WORKERS)
    if target.account.rolsuper:
        return True
    if major < 16:
        findings.block(
            f'the admin of server "{target.name}" cannot create a subscription: before version 16 '
            "only a superuser can. Use a superuser as its admin, or move without --live."
        )
        return False
    if not target.admin.value("SELECT pg_has_role('pg_create_subscription', 'USAGE')"):
        grant = f"GRANT pg_create_subscription TO {privileges.admin_name(target)}"
        privileges.needs(target, findings, "create a subscription", grant)
        return False
    return True


def check_publishing(source: Server, inside: Session, split: Split, findings: Findings) -> None:
    if source.account.rolsuper:
        return
    owners = inside.column(OWNERS, [split.streamed + split.truncated])
    privileges.needs_membership(source, findings, owners, "publish the tables of")
    if not inside.value("SELECT has_database_privilege(current_database(), 'CREATE')"):
        database = ident(inside.value("SELECT current_database()"))
        grant = f"GRANT CREATE ON DATABASE {database} TO {privileges.admin_name(source)}"
        privileges.needs(source, findings, "create a publication", grant)


def check_text_forms(source: Server, target: Server, database: str, findings: Findings) -> None:
    """Replication prints and parses values under each server's own settings."""
    with (
        closing(source.connect(database, settings=UNHINDERED)) as ours,
        closing(target.connect(target.address.path, settings=UNHINDERED)) as theirs,
    ):
        if "off" in (ours.value("SHOW array_nulls"), theirs.value("SHOW array_nulls")):
            findings.block(
                "array_nulls is off, so replication would turn an array's NULL into text. "
                "Turn it on, or move without --live."
            )
        locale = "SELECT setting, source FROM pg_settings WHERE name = 'lc_monetary'"
        here, there = ours.row(locale), theirs.row(locale)
        if here.setting != there.setting and here.source != "database" and ours.value(HAS_MONEY):
            findings.block(
                "the servers' lc_monetary differ, so replication could misread a money column. "
                f"Run on the source: ALTER DATABASE {ident(database)} SET lc_monetary = "
                f"'{here.setting}'."
            )


def check_route(source: Server, target: Server, database: str, findings: Findings) -> None:
    """With a user who does not exist, it should get as far as the login."""
    if not target.admin.value("SELECT has_database_privilege(current_database(), 'CREATE')"):
        findings.notes.append("The route from the target to the source is tried before the copy.")
        return
    name, user = (objects.name_of(secrets.token_hex(8)) for _ in range(2))
    try:
        with target.admin.transaction():
            objects.subscribe(target.admin, source, database, Login(user, "none"), name)
            raise Rollback
    except EngineError as error:
        # In any language, each of the source's refusals names the user: with TLS, and without.
        refusals = error.message.count(user)
        # Otherwise the admin logs in, for whom pg_hba.conf may have a line of its own.
        if objects.may_create_user(source):
            refusals -= error.message.count("pg_hba.conf")
        if refusals < 1:
            findings.block(no_route(source, error).message)


def no_route(source: Server, error: EngineError) -> EngineError:
    host, port = source.address.for_replication
    return EngineError(
        f"{error.message} The target must reach the source at {host}:{port}, and the source's "
        "pg_hba.conf must let any user in from there with a password. To give another address: "
        f"`servers update {source.name} --replication-address HOST:PORT`."
    )
