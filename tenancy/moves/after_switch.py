"""The operator's command, which tells a proxy or an application's own table of the new address."""

import time
from functools import partial

from tenancy.commands import inherited, run_command
from tenancy.conf import conf
from tenancy.connecting import connection_of
from tenancy.errors import CommandFailed
from tenancy.jobs.run import Run

STEP = "after_switch"


def succeeds(run: Run) -> bool:
    """Recovery repeats a command that was cut short, but not one that failed."""
    if STEP in run.job.settling:
        return not run.job.settling[STEP]
    return not conf.AFTER_SWITCH_COMMAND or run.attempt_step(
        STEP, "Running XOLO_AFTER_SWITCH_COMMAND.", partial(tell_new_address, run)
    )


def tell_new_address(run: Run) -> None:
    tenant = run.tenant
    environment = inherited() | {
        f"XOLO_TENANT_{name.upper()}": str(value or "")
        for name, value in connection_of(tenant).items()
    }
    environment |= {"XOLO_TENANT": tenant.slug, "XOLO_PREVIOUS_SERVER": run.job.result["from"]}
    deadline = time.monotonic() + conf.AFTER_SWITCH_SECONDS

    def wait(seconds: float) -> None:
        # Not `run.sleep`: after the switch, a cancellation comes too late.
        time.sleep(seconds)
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"was ended after {conf.AFTER_SWITCH_SECONDS:g} s. "
                "If it needs longer, raise XOLO_AFTER_SWITCH_SECONDS."
            )

    if failure := run_command(conf.AFTER_SWITCH_COMMAND, environment, tenant.login, wait):
        raise CommandFailed(f"XOLO_AFTER_SWITCH_COMMAND {failure}")
