"""Whether the control database may have gone back in time since a job began.

A backup may show a job half done that has since switched. Rolling that back would drop the tenant's
live database, so recovery leaves the decision to a person.
"""

from django.db import connection
from django.db.models.functions import Now

from tenancy.errors import WrongState
from tenancy.jobs.run import Run
from tenancy.models import Job, LogEntry
from tenancy.models.jobs import RESTORED

# Restoring a dump makes new tables. Recovery to a point in time, or a failover, starts a timeline,
# which the last checkpoint shows only later.
CURRENT = f"""
    SELECT concat_ws('/', system_identifier, '{Job._meta.db_table}'::regclass::oid,
                     (SELECT oid FROM pg_database WHERE datname = current_database()),
                     greatest(timeline_id, min_recovery_end_timeline))
    FROM pg_control_system(), pg_control_checkpoint(), pg_control_recovery()
"""
DOUBT = (
    "The control database was restored, or failed over, after this job began, so the job may have "
    "gone further than it shows."
)


def current() -> str:
    """Empty for SQLite, whose file is copied while no job runs."""
    if connection.vendor != "postgresql":
        return ""
    with connection.cursor() as cursor:
        cursor.execute(CURRENT)
        return str(cursor.fetchone()[0])


def is_broken(job: Job) -> bool:
    return job.lineage not in ("", current())


def require_unbroken(job: Job) -> None:
    """For a job that was still queued. Since then it may have been run, or cancelled."""
    if is_broken(job):
        raise WrongState(
            "it was queued before the control database was restored, or failed over, so it was "
            "not run. Start it again if it is still wanted."
        )


def set_aside(run: Run) -> None:
    if RESTORED not in run.job.settling:
        run.job.settling[RESTORED] = DOUBT
        run.log(run.line(DOUBT, "recover", LogEntry.Level.ERROR), settling=run.job.settling)
    run.lease.update(lease_holder="", lease_expires_at=Now())


def vouch() -> None:
    """The operator knows that a failover lost no commit. A dump's restore is not one."""
    now = current()
    same_tables = now.rpartition("/")[0] + "/"
    Job.objects.filter(settled=False, lineage__startswith=same_tables).update(lineage=now)
