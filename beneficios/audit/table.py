"""The audit table in a tenant's database. Django writes the SQL, for every engine."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from django.db import (
    DatabaseError,
    DataError,
    IntegrityError,
    InternalError,
    connections,
    transaction,
)

from beneficios.audit.batches import Row
from beneficios.errors import AuditUnavailable
from beneficios.models import Decision
from beneficios.rules.choice import Answer

TABLE = Decision._meta.db_table
ROWS_PER_QUERY = 500
ROWS_PER_PRUNE = 5000
# MySQL hangs up on a statement over max_allowed_packet, which is 4 MB on older servers.
CHARACTERS_PER_QUERY = 500_000
# What a trigger raises unless it says otherwise. The drivers class both with faults of the server.
POSTGRESQL_RAISE, MYSQL_SIGNAL = "P0001", 1644
# An adopted MySQL database may default to no transactions, to Latin-1, and to ignoring case.
TABLE_OPTIONS = {"mysql": " ENGINE InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"}

_decode_answer = msgspec.json.Decoder(Answer).decode


def ensure(alias: str) -> bool:
    """Create the table unless it is there, and say whether it was created."""
    connection = connections[alias]
    if TABLE in connection.introspection.table_names():
        with connection.cursor() as cursor:
            columns = connection.introspection.get_table_description(cursor, TABLE)
        if {field.column for field in Decision._meta.fields} - {each.name for each in columns}:
            raise AuditUnavailable(f'the database has a table "{TABLE}" of its own. Rename it.')
        return False
    # Not entered: on SQLite, leaving a schema editor checks every foreign key of the tenant's.
    editor = connection.schema_editor()
    editor.deferred_sql = []
    statements = [editor.table_sql(Decision)[0] + TABLE_OPTIONS.get(connection.vendor, "")]
    statements += [str(index.create_sql(Decision, editor)) for index in Decision._meta.indexes]
    with transaction.atomic(alias, savepoint=False), connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
    return True


def as_decision(row: Row, process: int) -> Decision:
    answer = _decode_answer(row.answer)
    amount, discount, cashback = (
        int(text.replace(".", "")) for text in (answer.amount, answer.discount, answer.cashback)
    )
    return Decision(
        decision_id=answer.decision_id,
        decided_at=row.decided_at,
        # For searching. Some tills pad it, and the request and the answer keep that.
        transaction_id=answer.transaction_id.strip(),
        config_version=answer.config_version,
        latency_us=row.latency_us,
        currency=answer.currency,
        amount=amount,
        discount=discount,
        cashback=cashback,
        request=row.request.decode(),
        answer=row.answer.decode(),
        process=process,
        number=row.number,
    )


def store(alias: str, decisions: Sequence[Decision]) -> list[tuple[Decision, Exception]]:
    """Insert those that are not there yet. Returns any that the database refused, and why."""
    try:
        return _store(alias, decisions)
    except DatabaseError:
        # Such as after a restore from a backup older than the table.
        if connections[alias].connection is None or not ensure(alias):
            raise
    return _store(alias, decisions)


def _store(alias: str, decisions: Sequence[Decision]) -> list[tuple[Decision, Exception]]:
    refused = []
    # One transaction, so that no fence can come between the rows that go in and those that fail.
    with transaction.atomic(alias):
        absent = 0
        for start in range(0, len(decisions), ROWS_PER_QUERY):
            new = _absent(alias, decisions[start : start + ROWS_PER_QUERY])
            absent += len(new)
            refused += _insert(alias, new)
    # A row is at fault only if others were accepted beside it. Otherwise the table may be.
    if refused and len(refused) == absent:
        raise refused[0][1]
    return refused


def _absent(alias: str, decisions: Sequence[Decision]) -> list[Decision]:
    # Not ignore_conflicts: on SQLite and MySQL it also skips, in silence, a row with any fault.
    stored = Decision.objects.using(alias).filter(pk__in=[each.pk for each in decisions])
    present = set(stored.values_list("pk", flat=True))
    return [each for each in decisions if each.pk not in present]


def _insert(alias: str, decisions: list[Decision]) -> list[tuple[Decision, Exception]]:
    """In halves, for as long as they are too large or hold a row that is refused."""
    size = sum(len(each.request) + len(each.answer) for each in decisions)
    if size <= CHARACTERS_PER_QUERY or len(decisions) == 1:
        try:
            with transaction.atomic(alias):
                Decision.objects.using(alias).bulk_create(decisions)
            return []
        except (DatabaseError, ValueError) as error:
            if not _is_about_a_row(error):
                raise
            if len(decisions) == 1:
                # Another consumer may have inserted it a moment ago.
                return [(decision, error) for decision in _absent(alias, decisions)]
    half = len(decisions) // 2
    return _insert(alias, decisions[:half]) + _insert(alias, decisions[half:])


def _is_about_a_row(error: Exception) -> bool:
    return (
        isinstance(error, DataError | IntegrityError | InternalError | ValueError)
        or getattr(error.__cause__, "sqlstate", None) == POSTGRESQL_RAISE
        or error.args[:1] == (MYSQL_SIGNAL,)
    )


def prune(alias: str, before: datetime) -> bool:
    """A few thousand of the oldest rows, so that no lock lasts. Returns whether that was all."""
    old = Decision.objects.using(alias).filter(decided_at__lt=before)
    edge = old.order_by("decided_at").values_list("decided_at", flat=True)[ROWS_PER_PRUNE:].first()
    (old.filter(decided_at__lte=edge) if edge else old).delete()
    return edge is None
