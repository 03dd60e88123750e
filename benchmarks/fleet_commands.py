"""Times every command, as a whole process, in a small fleet and in a large one.

python -m benchmarks.fleet_commands
"""

import argparse
import time

from benchmarks.fleet_scale import add_shared_database, crowded

# In an order in which each one succeeds. Nearly all the tenants are on "crowd".
COMMANDS = """
    --help
    migrate
    servers add spare --url {url} --password-env PASSWORD
    servers update spare --max-tenants 5
    servers list
    servers test crowd
    servers check empty
    servers drain crowd --dry-run
    servers reopen crowd
    tenants create new --server spare
    tenants migrate new
    tenants migrations --recorded
    tenants migrations
    tenants list
    tenants show acme
    tenants log acme
    tenants maintenance new
    tenants suspend new
    tenants activate new
    tenants hostname new new.example.com
    tenants remove new
    tenants adopt --server spare --match n* --dry-run
    tenants adopt new --server spare --database new
    tenants credentials new --user postgres --password-env PASSWORD
    tenants drop new --confirm new
    servers remove spare
    tenants create small --server crowd
    move_tenant small --to empty --dry-run
    move_tenant small --to empty --drain-ms 0 --drop-source
    jobs list
    jobs show 1
    batches list
    batches show 1
    copies list
    recover
    rotate_keys
    tokens create tool --scope lookup:read
    tokens list
    tokens revoke 1
    benefits export acme --output {home}/acme.json
    benefits import acme {home}/acme.json
    benefits history acme
    benefits key small
    benefits keys small
    benefits audit small
    benefits retention small --days 30
    benefits balance
    restored check
    servers check crowd
"""


def time_commands(tenants: int, log_rows: int) -> dict[str, float]:
    seconds = {}
    with crowded(tenants, log_rows) as (stack, _):
        add_shared_database(stack, "empty")
        for command in map(str.strip, COMMANDS.strip().splitlines()):
            words = command.format(url=stack.tenants.url(), home=stack.home).split()
            started = time.perf_counter()
            process = stack.xolo.start(*words, PASSWORD=stack.tenants.password)
            process.popen.wait()
            seconds[command] = time.perf_counter() - started
            assert process.popen.returncode == 0, f"{command}: {process.stderr}"
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=10_000)
    parser.add_argument("--log-rows", type=int, default=1_000_000)
    options = parser.parse_args()
    small, large = time_commands(5, 100), time_commands(options.tenants, options.log_rows)
    print(" small  large")
    for command in sorted(large, key=large.__getitem__):
        print(f"{small[command]:6.2f} {large[command]:6.2f}  {command}")


if __name__ == "__main__":
    main()
