"""What two schemas must agree on, read from the catalog and not from the text that was restored."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from tenancy.engines.mysql import catalog
from tenancy.engines.mysql.connection import Session
from tenancy.engines.mysql.dialect import Dialect

# For each view of information_schema: how a row is named, what every server must agree on, and
# what only two servers of one release print alike.
COMPARED = {
    "tables": (
        "table {table_name}",
        "table_type engine table_collation auto_increment",
        "create_options table_comment",
    ),
    "columns": (
        "column {table_name}.{column_name}",
        "ordinal_position column_type is_nullable collation_name column_comment",
        "column_default extra generation_expression",
    ),
    "statistics": (
        "index {index_name} on {table_name}",
        "seq_in_index column_name non_unique",
        "sub_part index_type index_comment",
    ),
    "key_column_usage": (
        "constraint {constraint_name} on {table_name}",
        "ordinal_position column_name referenced_table_name referenced_column_name",
        "",
    ),
    "referential_constraints": (
        "constraint {constraint_name} on {table_name}",
        "update_rule delete_rule",
        "",
    ),
    "partitions": (
        "the partitioning of {table_name}",
        "partition_name subpartition_name partition_method",
        "partition_expression partition_description",
    ),
    "check_constraints": ("check {constraint_name}", "", "check_clause"),
    "views": ("view {table_name}", "definer security_type check_option", "view_definition"),
    "routines": (
        "routine {routine_name}",
        "routine_type definer security_type is_deterministic",
        "routine_definition sql_mode database_collation",
    ),
    "triggers": (
        "trigger {trigger_name}",
        "event_object_table event_manipulation action_timing definer",
        "action_statement sql_mode",
    ),
    "events": (
        "event {event_name}",
        "definer status execute_at interval_value interval_field starts ends time_zone",
        "event_definition sql_mode on_completion",
    ),
}


def comparable(row: Any, column: str, dialect: Dialect) -> object:
    value = getattr(row, column)
    if column == "auto_increment":
        return value or 1
    if column == "engine":
        # The two products spell MRG_MyISAM differently.
        return value and value.lower()
    if column == "create_options":
        # Aria prints its defaults in a definition, and from then on lists them as chosen.
        return re.sub(r"(page_checksum|transactional)=\d ?", "", value or "").strip()
    if column.endswith(("_definition", "_statement")):
        # MySQL keeps the semicolon that parted a program from the next statement.
        return value and value.rstrip("; \t\r\n")
    if column.endswith("_rule"):
        # To InnoDB they are one rule, and each product prints its own default.
        return value.replace("NO ACTION", "RESTRICT")
    if column == "column_type":
        # MySQL no longer prints an integer's width, and MariaDB's JSON is a LONGTEXT.
        return re.sub(r"^(\w*int|year)\(\d+\)", r"\1", dialect.column_type(value))
    if column == "collation_name" and row.data_type == "json":
        return "utf8mb4_bin"
    return dialect.collation(value) if value and "collation" in column else value


def read_inventory(
    session: Session, database: str, dialect: Dialect, ignored: Collection[str] = ()
) -> dict[str, object]:
    found: dict[str, list[str]] = defaultdict(list)
    views: set[str] = set()
    for view, (label, always, same_release) in COMPARED.items():
        compared = always.split() + (same_release.split() if dialect.same_release else [])
        for row in catalog.listing(session, view, database) if compared else []:
            if view == "tables" and row.table_type == "VIEW":
                views.add(row.table_name)
            # A view's columns are inferred anew by each server.
            inferred = view != "views" and getattr(row, "table_name", None) in views
            own_name = getattr(row, "trigger_name", getattr(row, "routine_name", ""))
            if not inferred and not catalog.is_reserved(own_name):
                facts = [
                    comparable(row, column, dialect) for column in compared if column not in ignored
                ]
                found[label.format_map(vars(row))].append(repr(facts))
    return {name: sorted(facts) for name, facts in found.items()}
