"""Generates a gateway store as it is just before the conversion.

XOLO_STORAGE_DATABASE_DSN=legacy.sqlite python -m benchmarks.uuid_workload --events 1000
"""

import argparse
import base64
import json
import os
import random
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any

from migrator.demo import create_legacy_schema
from migrator.stores import dsn
from migrator.stores.base import Store

START = datetime(2026, 1, 1, tzinfo=UTC)
EVENT_TYPES = ("proxy.request", "auth.login", "quota.exceeded", "member.added", "token.created")
NODE_TYPES = ("generator", "model", "compare", "select", "math", "sample", "context", "sink")

Fields = dict[str, Any]


@dataclass(frozen=True)
class Size:
    users: int = 2000
    events: int = 300_000
    usage: int = 300_000
    graphs: int = 2000


def insert(store: Store, table: str, rows: Iterable[Fields]) -> None:
    remaining = iter(rows)
    if first := next(remaining, None):
        values = (tuple(row.values()) for row in chain([first], remaining))
        store.insert(table, list(first), values)


class Workload:
    def __init__(self, size: Size, seed: int = 1) -> None:
        self.size, self.random, self._made = size, random.Random(seed), 0
        self.tenants = [self.xid() for _ in range(2)]
        self.organizations = [self.xid() for _ in range(max(2, size.users // 40))]
        self.users = [self.xid() for _ in range(size.users)]
        self.models = [self.xid() for _ in range(12)]

    def xid(self) -> str:
        """Seconds, a machine, a process and a counter, as the real ones are."""
        self._made += 1
        seconds = int(START.timestamp()) + 20 * self._made
        raw = seconds.to_bytes(4) + b"\x5e\x11\xc3\x2a\x07" + (self._made % 2**24).to_bytes(3)
        return base64.b32hexencode(raw).decode().lower()[:20]

    def members(self, count: int, in_order: bool = False) -> Iterator[tuple[int, Fields]]:
        for number in range(count):
            user = number if in_order else self.random.randrange(len(self.users))
            yield (
                number,
                {
                    "id": self.xid(),
                    "created_at": (START + timedelta(seconds=20 * number)).isoformat(),
                    "user_id": self.users[user],
                    "org_id": self.organizations[user % len(self.organizations)],
                },
            )

    def graph(self, user: str, organization: str) -> str:
        data: list[tuple[str, Fields]] = [(kind, {"label": kind}) for kind in NODE_TYPES]
        data.append(("value", {"portType": "string", "value": user}))
        data.append(("plugin", {"pluginName": "quota", "config": {"org_id": organization}}))
        nodes = [
            {"id": f"n{n}", "type": kind, "position": {"x": 180.5 * n, "y": 40}, "data": content}
            for n, (kind, content) in enumerate(data)
        ]
        edges = [
            {"id": f"e{n}", "source": f"n{n}", "sourcePort": "out"}
            | {"target": f"n{n + 1}", "targetPort": "in"}
            for n in range(9)
        ]
        return json.dumps({"nodes": nodes, "edges": edges}, separators=(",", ":"))

    def events(self) -> Iterator[Fields]:
        for number, row in self.members(self.size.events):
            attributes = {
                "actor_id": row["user_id"],
                "model": f"model-{number % 12}",
                "request": f"{self.random.getrandbits(64):016x}",
            }
            yield row | {
                "source": "gateway",
                "type": self.random.choice(EVENT_TYPES),
                "severity": "info",
                "message": f"request {number} finished",
                "attributes": json.dumps(attributes, separators=(",", ":")),
                "pinned": False,
                "incident_id": "",
            }

    def usage(self) -> Iterator[Fields]:
        for number, row in self.members(self.size.usage):
            yield row | {
                "application_id": "",
                "provider_id": self.models[number % 3],
                "model_id": self.random.choice(self.models),
                "proxy_model_name": "chat",
                "auth_token_id": row["user_id"][::-1],
                "currency": "USD",
                "total_tokens": self.random.randrange(4000),
                "cost": self.random.randrange(10_000),
                "plan_covered": number % 2,
            }

    def tables(self) -> dict[str, Iterable[Fields]]:
        tenant, users, graphs = self.tenants[0], self.users, self.members(self.size.graphs)
        return {
            "tenants": ({"id": id, "slug": id, "name": "Tenant"} for id in self.tenants),
            "organizations": (
                {"id": id, "tenant_id": tenant, "slug": f"org-{n}", "name": f"Org {n}"}
                for n, id in enumerate(self.organizations)
            ),
            "users": (
                {"id": id, "tenant_id": tenant, "subject": f"s{n}", "provider": "oidc"}
                | {"email": f"user{n}@example.test"}
                for n, id in enumerate(users)
            ),
            "memberships": (row for _, row in self.members(len(users), in_order=True)),
            "user_roles": ({"user_id": id, "role": "user"} for id in users),
            "quota": ({"id": self.xid(), "scope": "user", "scope_id": id} for id in users[::10]),
            "alerts": (
                {"id": row["id"], "org_id": row["org_id"], "owner_id": row["user_id"]}
                | {"query": f'{{type=~"auth\\..+"}} | actor_id="{row["user_id"]}"'}
                for _, row in self.members(len(self.organizations))
            ),
            "virtual_models": (
                {"id": row["id"], "org_id": row["org_id"], "name": f"graph-{n}"}
                | {"graph_json": self.graph(row["user_id"], row["org_id"])}
                for n, row in graphs
            ),
            "events": self.events(),
            "usage_records": self.usage(),
        }


def generate(address: str, size: Size) -> None:
    with closing(dsn.open_store(address, "create")) as store, store.writing():
        if not store.is_empty():
            raise SystemExit("The database is not empty.")
        if store.engine == "sqlite":
            store.run("PRAGMA cache_size = -1000000")
        create_legacy_schema(store)
        for table, rows in Workload(size).tables().items():
            insert(store, table, rows)
        store.commit()


def add_size(parser: argparse.ArgumentParser) -> None:
    for each in fields(Size):
        parser.add_argument(f"--{each.name}", type=int, default=each.default)


def size_from(options: argparse.Namespace) -> Size:
    return Size(*(getattr(options, each.name) for each in fields(Size)))


if __name__ == "__main__":
    command_line = argparse.ArgumentParser(description=__doc__)
    add_size(command_line)
    generate(os.environ.get(dsn.VARIABLE, ""), size_from(command_line.parse_args()))
