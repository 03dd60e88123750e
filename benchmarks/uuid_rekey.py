"""Times re-keying the shop's customers and orders beside the usual recipe, each on a fresh copy.

python -m benchmarks.uuid_rekey
python -m benchmarks.uuid_rekey --scale 0.1 --rounds 3
"""

import argparse
import tempfile
import time
from collections import defaultdict
from statistics import median

from benchmarks.uuid_apply import ROOT, measure
from migrator.stores.postgres.store import SETTINGS
from tests.support.servers import Postgres

FILL = """
    ALTER TABLE customers ADD new_id uuid NOT NULL DEFAULT gen_random_uuid();
    ALTER TABLE orders ADD new_id uuid NOT NULL DEFAULT gen_random_uuid(), ADD new_customer_id uuid;
    ALTER TABLE items ADD new_order_id uuid;
    UPDATE orders SET new_customer_id = c.new_id FROM customers c WHERE c.id = customer_id;
    UPDATE items SET new_order_id = orders.new_id FROM orders WHERE orders.id = order_id;"""
SWAP = """
    ALTER TABLE items DROP order_id;
    ALTER TABLE orders DROP id, DROP customer_id;
    ALTER TABLE customers DROP id;
    ALTER TABLE customers RENAME new_id TO id;
    ALTER TABLE orders RENAME new_id TO id;
    ALTER TABLE orders RENAME new_customer_id TO customer_id;
    ALTER TABLE items RENAME new_order_id TO order_id;
    ALTER TABLE customers ADD PRIMARY KEY (id);
    ALTER TABLE orders ADD PRIMARY KEY (id), ALTER customer_id SET NOT NULL,
        ADD FOREIGN KEY (customer_id) REFERENCES customers;
    ALTER TABLE items ALTER order_id SET NOT NULL, ADD FOREIGN KEY (order_id) REFERENCES orders;
    CREATE INDEX ON orders (customer_id);
    CREATE INDEX ON items (order_id);
    ANALYZE customers (id), orders (id, customer_id), items (order_id)"""
# So that the updates do not maintain what the swap is about to drop.
DROP_OLD_KEYS = """
    ALTER TABLE orders DROP CONSTRAINT orders_customer_id_fkey;
    ALTER TABLE items DROP CONSTRAINT items_order_id_fkey;
    ALTER TABLE customers DROP CONSTRAINT customers_pkey;
    ALTER TABLE orders DROP CONSTRAINT orders_pkey;
    DROP INDEX orders_customer_id_idx, items_order_id_idx;"""
RECIPES = {"usual recipe": FILL + SWAP, "tuned recipe": DROP_OLD_KEYS + FILL + SWAP}
JOINED = """SELECT count(*), sum(hashtext(email || orders.created || items.id)::bigint)
            FROM items JOIN orders ON orders.id = order_id
            JOIN customers ON customers.id = customer_id"""
SHOP = ROOT / "benchmarks" / "workloads" / "shop.sql"
MIGRATE = ["manage.py", "migrate_uuid"]


def follow(server: Postgres, recipe: str) -> tuple[float, float]:
    """With the migrator's own settings."""
    settings = "".join(f"SET {name} = '{value}';" for name, value in SETTINGS.items())
    started = time.perf_counter()
    server.sql(settings + recipe, "copy")
    return time.perf_counter() - started, 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="time `plan` and `revert` too")
    options = parser.parse_args()
    samples = defaultdict(list)
    with (
        Postgres(shared_buffers="1GB", max_wal_size="8GB") as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        server.sql("CREATE DATABASE original")
        server.psql(f"\\set scale {options.scale}\n{SHOP.read_text()}", "original")
        joined = server.sql(JOINED, "original")
        dsn = server.url(f"postgres:{server.password}", "copy")
        profile = f"{folder}/shop.toml"

        def fresh_copy() -> None:
            server.sql("DROP DATABASE IF EXISTS copy WITH (FORCE)")
            server.sql("CREATE DATABASE copy TEMPLATE original STRATEGY FILE_COPY")

        def run(name: str, *arguments: str) -> None:
            samples[name].append(measure([*MIGRATE, name, *arguments], dsn))

        def check() -> None:
            if server.sql(JOINED, "copy") != joined:
                raise RuntimeError("the joins no longer return the same rows")

        for number in range(options.rounds):
            fresh_copy()
            if not number:
                run("discover", "--table", "customers", "--table", "orders", "-out", profile)
            if options.all:
                run("plan", "--profile", profile, "-out", f"{folder}/{number}.json")
            run("apply", "--profile", profile, "-writers-stopped")
            check()
            if options.all:
                run("revert", "-writers-stopped")
                check()
            for name, recipe in RECIPES.items():
                fresh_copy()
                samples[name].append(follow(server, recipe))
                check()

    ours = median(seconds for seconds, _ in samples["apply"])
    for name, measured in samples.items():
        seconds, memory = zip(*measured, strict=True)
        print(
            f"{name}: {median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), "
            f"{median(seconds) / ours:.2f}x apply's time"
            + (f"; peak memory {max(memory):.0f} MB" if any(memory) else "")
        )


if __name__ == "__main__":
    main()
