"""The options that a single move and a drain have in common."""

from argparse import ArgumentParser
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tenancy.moves.options import COLD_DRAIN_MS, LIVE_DRAIN_MS, MoveOptions


def add_move_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--drop-source",
        action="store_true",
        help="drop the source after the switch; by default it is kept, fenced",
    )
    parser.add_argument(
        "--drain-ms",
        type=int,
        metavar="N",
        help=f"time for requests in progress (default: {COLD_DRAIN_MS}; live: {LIVE_DRAIN_MS})",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        default=MoveOptions.jobs,
        help="tables to copy at once (default: %(default)s)",
    )
    parser.add_argument("--message", metavar="TEXT", default="", help="what the tenant's users see")
    parser.add_argument(
        "--max-pause-ms",
        type=int,
        metavar="N",
        default=MoveOptions.max_pause_ms,
        help="a live cutover that takes longer is abandoned (default: %(default)s)",
    )
    parser.add_argument(
        "--max-wal-mb",
        type=int,
        metavar="N",
        help="abort a live move once the source keeps this much WAL for it",
    )


def move_options(given: Mapping[str, Any]) -> MoveOptions:
    names = {field.name for field in fields(MoveOptions)} & given.keys()
    return MoveOptions(**{name: given[name] for name in names})
