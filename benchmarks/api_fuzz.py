"""schemathesis against a real web process, with the control database on PostgreSQL.

python -m benchmarks.api_fuzz --examples 50
"""

import argparse
import signal
import sys

from tests.beneficios.stack import Stack
from tests.support.processes import ROOT

SEED = """
from pathlib import Path
from tenancy import credentials
from tenancy.scopes import SCOPES
from tests.fleet.world import populate
populate(Path({folder!r}))
print(credentials.issue_token("fuzzer", SCOPES)[1])
"""
CHANGES = "SELECT count(*) FROM tenancy_logentry WHERE actor LIKE 'api:%'"
CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=50, help="for each operation")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--phases", default="coverage,fuzzing,stateful")
    options = parser.parse_args()
    with Stack(XOLO_TENANT_APPS="tests.support.notes") as stack:
        stack.xolo("servers", "remove", "one")
        token = stack.xolo("shell", "-v0", "-c", SEED.format(folder=str(stack.home))).stdout.strip()
        web = stack.xolo.web()
        fuzzer = stack.xolo.spawn(
            sys.executable, "-m", "schemathesis.cli", "run", f"{web.url}/api/v1/openapi.json",
            "--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--no-color",
            "--max-examples", options.examples, "--seed", options.seed, "--phases", options.phases,
            cwd=stack.home,
            PYTHONPATH=str(ROOT),
            SCHEMATHESIS_HOOKS="tests.fleet.fuzzing",
            XOLO_TEST_FOLDER=str(stack.home),
        )  # fmt: skip
        try:
            status = fuzzer.popen.wait()
        except KeyboardInterrupt:
            # It then reports what it has found so far.
            fuzzer.signal(signal.SIGINT)
            status = fuzzer.popen.wait()
        print(fuzzer.stdout, fuzzer.stderr)
        [(lines,)] = stack.control.sql(CHANGES)
        print(f"Lines of the log that its requests wrote: {lines}")
        logged = web.stderr.count("Traceback")
        print(f"Tracebacks in the server's log: {logged}")
        if logged:
            print(web.stderr[web.stderr.index("Traceback") :][:10_000])
    sys.exit(status or bool(logged))


if __name__ == "__main__":
    main()
