"""A move, step by step. The source is untouched until the copy is verified, and nothing undoes a
switch: before it every failure is rolled back, and after it every failure is only logged."""

import time
from contextlib import closing
from dataclasses import asdict
from functools import partial

from tenancy import bus
from tenancy.dropping import drop_fenced_source, is_live_database_missing
from tenancy.errors import MoveFailed, PreflightFailed
from tenancy.jobs import journal, queue
from tenancy.jobs.kinds import JobKind, register
from tenancy.models import Job, Server, Tenant
from tenancy.models.tenants import DEFAULT_MESSAGE
from tenancy.moves import after_switch, methods, preflight
from tenancy.moves.options import MoveOptions
from tenancy.servers import take_slot
from tenancy.tenants import lock_free_tenant, write_status


def request_move(slug: str, target: Server, options: MoveOptions, actor: str = "") -> Job:
    """Take the tenant and a slot on the target. Pass this to `queue.inline` or `in_background`."""
    tenant = lock_free_tenant(slug)
    return queue.create(
        Move,
        tenant,
        actor,
        source=tenant.home,
        target=target,
        slot=None if target == tenant.server else take_slot(target),
        options=asdict(options),
        result={
            "from": tenant.home.name,
            "to": target.name,
            "method": options.method,
            "source_dropped": False,
        },
    )


@register
class Move(JobKind):
    name = "move"
    operation = "database.move"
    failure = MoveFailed
    refusals = (PreflightFailed,)
    left_to_the_operator = frozenset({"activate", after_switch.STEP})

    def perform(self) -> None:
        run, job, tenant = self.run, self.job, self.run.tenant
        options = MoveOptions(**job.options)
        assert job.target
        source, target = run.engine(tenant.home), run.engine(job.target)
        run.log(run.line(f'Moving from "{job.source}" to "{job.target}".', **job.result))
        run.step("lock", f"The tenant is held by {job}.")

        run.step("preflight", "Looking for anything that would stop the move.")
        method = methods.choose(tenant, job.target, source, target, options)
        report = preflight.examine(method)
        if refusal := report.refusal():
            raise refusal
        for note in report.findings.notes:
            run.warn(note)

        run.step("maintenance", report.headline)
        self.enter_maintenance(tenant, options.message)

        run.step("drain", f"Waiting {options.drain_ms} ms for requests in progress.")
        run.sleep(options.drain_ms / 1000)

        run.step("fence", "Closing the source to every writer.")
        fence = source.fence(tenant.database)
        with closing(method.copier(fence, run)) as clone:
            clone.read_source()

            run.step("create", "Creating the database and its users on the target.")
            clone.create_target()

            run.step("schema", "Creating the schema.")
            clone.copy_schema()

            run.step("copy", "Copying rows, then building indexes and constraints.")
            clone.copy_rows()

            run.step("sequences", "Copying the sequences.")
            job.result["sequences"] = clone.copy_sequences()

            run.step("verify", "Comparing counts, checksums and schemas, and testing the login.")
            job.result["rows"] = clone.verify()
            clone.publish()

        run.step("switch", f'Pointing the tenant at "{job.target}".')
        # Conditional on the lease: a worker that stalled and was recovered must not switch.
        with run.commit(slot=job.source, result=job.result):
            Tenant.objects.filter(held_by=job).update(**method.arrival())

    def complete(self) -> None:
        attempt, run = self.run.attempt_step, self.run
        changed = partial(bus.publish, bus.TENANT_CHANGED, self.job.tenant_slug)
        attempt("invalidate", "Telling every process where the tenant lives.", changed)
        attempt("keep_target", "Opening the target.", partial(journal.keep_created, run))
        if "activate" not in self.job.settling and after_switch.succeeds(run):
            attempt("activate", f"Returning the tenant to {self.job.previous_status}.", self.reopen)
        attempt(
            "publish", "Publishing database.moved, so that old connections close.", self.announce
        )
        # While clients may still use the old address, it must refuse them and not be free to take.
        if self.job.options["drop_source"] and after_switch.STEP not in self.job.problems:
            attempt("drop_source", "Dropping the source.", self.drop_source)
        else:
            attempt("keep_source", "Keeping the source, fenced.", partial(journal.keep_fences, run))
        attempt("release_slot", "Releasing the slot on the source.", self.release_slot)

    def enter_maintenance(self, tenant: Tenant, message: str) -> None:
        self.job.result["paused_at"] = time.time()
        with self.run.lease.transaction(result=self.job.result):
            # A suspended tenant is already closed, and its users must keep getting that answer.
            if tenant.status != Tenant.Status.SUSPENDED:
                message = message or tenant.message or DEFAULT_MESSAGE
                write_status(tenant, Tenant.Status.MAINTENANCE, message)

    def reopen(self) -> None:
        result = self.job.result
        result["pause_ms"] = round((time.time() - result["paused_at"]) * 1000)
        with self.run.lease.transaction(result=result):
            self.restore_tenant()

    def announce(self) -> None:
        route = {"from": self.job.result["from"], "to": self.job.result["to"]}
        bus.publish(bus.DATABASE_MOVED, self.job.tenant_slug, **route)

    def drop_source(self) -> None:
        # Recovery may get here long after the switch.
        if not self.job.tenant or is_live_database_missing(self.run):
            self.run.warn("The source was kept, because it may now be the only copy.")
            journal.keep_fences(self.run)
            return
        drop_fenced_source(self.run)
        self.job.result["source_dropped"] = True
        self.run.lease.update(result=self.job.result)

    def release_slot(self) -> None:
        self.run.lease.update(slot=None)

    def summary(self) -> str:
        result = self.job.result
        paused = f" Paused for {result['pause_ms']:,} ms." if "pause_ms" in result else ""
        return (
            f'Moved "{self.job.tenant_slug}" from "{result["from"]}" to "{result["to"]}": '
            f"{sum(result['rows'].values()):,} rows in {len(result['rows'])} tables, "
            f"verified.{paused}"
        )
