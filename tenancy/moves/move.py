"""A move, step by step. The source is untouched until the copy is verified, and nothing undoes a
switch: before it every failure is rolled back, and after it every failure is only logged."""

import time
from contextlib import closing, suppress
from dataclasses import asdict
from functools import partial

from tenancy import bus
from tenancy.dropping import drop_fenced_source, is_live_database_missing
from tenancy.engines.base import Clone
from tenancy.errors import EngineError, MoveFailed, PreflightFailed, WrongState
from tenancy.jobs import journal, queue
from tenancy.jobs.kinds import JobKind, register
from tenancy.models import Job, Server, Tenant
from tenancy.moves import after_switch, live, methods, preflight
from tenancy.moves.options import MoveOptions
from tenancy.servers import take_slot
from tenancy.tenants import lock_free_tenant, write_maintenance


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

        if isinstance(method, methods.LiveMethod):
            self.move_live(method, report.headline)
        else:
            self.move_cold(method, report.headline)

    def move_cold(self, method: methods.Method, headline: str) -> None:
        run, options = self.run, method.options
        run.step("maintenance", headline)
        self.job.result["paused_at"] = time.time()
        self.enter_maintenance()

        if options.drain_unless_idle and not method.source.may_have_clients(method.tenant.database):
            run.step("drain", "Nobody is connected, so there is no request to wait for.")
        else:
            seconds = options.drain_seconds
            run.step("drain", f"Waiting {seconds * 1000:g} ms for requests in progress.")
            run.sleep(seconds)

        run.step("fence", "Closing the source to every writer.")
        fence = method.source.fence(method.tenant.database)
        with closing(method.copier(fence, run)) as clone:
            self.copy(clone)

        run.step("switch", f'Pointing the tenant at "{self.job.target}".')
        self.switch(method)

    def move_live(self, method: methods.LiveMethod, headline: str) -> None:
        run = self.run
        run.step("snapshot", f"{headline} It stays open while a snapshot of it is copied.")
        with closing(method.live_copier(run)) as clone:
            self.copy(clone)
            cutover = live.Cutover(run, clone, method.options)
            cutover.reach()
            self.job.result["proof"] = live.NO_PROOF
            # Writers are waiting, so the target opens before anything is logged.
            self.switch(method)
            with suppress(EngineError):
                journal.keep_created(run)
            run.step("switch", f'Pointed the tenant at "{self.job.target}".')
            self.open_up()
            cutover.prove()

    def copy(self, clone: Clone) -> None:
        run, result = self.run, self.job.result
        clone.read_source()

        run.step("create", "Creating the database and its users on the target.")
        clone.create_target()

        run.step("schema", "Creating the schema.")
        clone.copy_schema()

        run.step("copy", "Copying rows, then building indexes and constraints.")
        clone.copy_rows()

        run.step("sequences", "Copying the sequences.")
        result["sequences"] = clone.copy_sequences()

        run.step("verify", "Comparing counts, checksums and schemas, and testing the login.")
        result["rows"] = clone.verify()
        clone.publish()

    def switch(self, method: methods.Method) -> None:
        # Conditional on the lease: a worker that stalled and was recovered must not switch.
        with self.run.commit(slot=self.job.source, result=self.job.result):
            Tenant.objects.filter(held_by=self.job).update(**method.arrival())

    def discard(self) -> None:
        # A source that does not answer, or is still hidden by its fence, tells nothing.
        with suppress(EngineError):
            is_back = self.job.source and "unfence" not in self.job.problems
            if is_back and is_live_database_missing(self.run):
                raise WrongState(
                    "the tenant's database is missing from its server, so the target's copy may be "
                    "the only one, and was kept. Run `restored check`."
                )
        super().discard()

    def open_up(self) -> None:
        attempt, run = self.run.attempt_step, self.run
        changed = partial(bus.publish, bus.TENANT_CHANGED, self.job.tenant_slug)
        attempt("invalidate", "Telling every process where the tenant lives.", changed)
        attempt("keep_target", "Opening the target.", partial(journal.keep_created, run))
        if "activate" not in self.job.settling and after_switch.succeeds(run):
            attempt("activate", f"Returning the tenant to {self.job.previous_status}.", self.reopen)
        if self.is_live and self.job.settling.get("activate") != "":
            attempt("maintenance", "Leaving the tenant in maintenance.", self.enter_maintenance)
        attempt(
            "publish", "Publishing database.moved, so that old connections close.", self.announce
        )

    def complete(self) -> None:
        attempt, run = self.run.attempt_step, self.run
        self.open_up()
        journal.stop_replication(run)
        # While clients may still use the old address, it must refuse them and not be free to take.
        if self.job.options["drop_source"] and after_switch.STEP not in self.job.problems:
            attempt("drop_source", "Dropping the source.", self.drop_source)
        else:
            attempt("keep_source", "Keeping the source, fenced.", partial(journal.keep_fences, run))
        attempt("release_slot", "Releasing the slot on the source.", self.release_slot)

    @property
    def is_live(self) -> bool:
        return bool(self.job.options.get("live"))

    def enter_maintenance(self) -> None:
        with self.run.lease.transaction(result=self.job.result):
            if tenant := Tenant.objects.filter(held_by=self.job).first():
                write_maintenance(tenant, self.job.options["message"])

    def reopen(self) -> None:
        result = self.job.result
        result["pause_ms"] = round((time.time() - result["paused_at"]) * 1000)
        with self.run.lease.transaction(result=result):
            self.restore_tenant()

    def announce(self) -> None:
        route = {"from": self.job.result["from"], "to": self.job.result["to"]}
        bus.publish(bus.DATABASE_MOVED, self.job.tenant_slug, **route)

    def drop_source(self) -> None:
        reason = ""
        if self.is_live and not live.is_proven(self.job):
            reason = "the proof did not show a full match"
        # Recovery may get here long after the switch.
        elif not self.job.tenant or is_live_database_missing(self.run):
            reason = "it may now be the only copy"
        if reason:
            self.run.warn(f"The source was kept, because {reason}.")
            journal.keep_fences(self.run)
            return
        drop_fenced_source(self.run)
        self.job.result["source_dropped"] = True
        self.run.lease.update(result=self.job.result)

    def release_slot(self) -> None:
        self.run.lease.update(slot=None)

    def has_failed(self) -> bool:
        return bool(self.job.error)

    def summary(self) -> str:
        result = self.job.result
        proof = f" {live.describe_proof(result['proof'])}" if self.is_live else ""
        verified = "" if self.has_failed() else ", verified"
        paused = f" Paused for {result['pause_ms']:,} ms." if "pause_ms" in result else ""
        return (
            f'Moved "{self.job.tenant_slug}" from "{result["from"]}" to "{result["to"]}": '
            f"{sum(result['rows'].values()):,} rows in {len(result['rows'])} tables"
            f"{verified}.{paused}{proof}"
        )
