"""Diagnosing and applying a tenant's plan, as jobs."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial

from django.db.models.functions import Now

from migrator.core.findings import Blocked
from migrator.core.history import History
from migrator.core.observer import Observer, Outcome
from migrator.errors import MigratorError, Refused
from migrator.models import Plan
from migrator.stores.base import Store
from migrator.stores.tenant import open_tenant
from tenancy.engines.base import Artifact
from tenancy.engines.verification import some
from tenancy.jobs import journal
from tenancy.jobs.kinds import JobKind, register
from tenancy.tenants import lift_held_fences, write_maintenance, write_status

PROGRESS_SECONDS = 5
FENCED_AFTER_REVERT = (
    "The tenant stays closed and fenced, so that no binary resumes with the UUIDs. "
    "Deploy the release that expects the old IDs, then activate it."
)
STILL_FENCED = (
    "The tenant stays closed and fenced, so that no old binary resumes with retired IDs. "
    "Deploy the new release, then activate it."
)


class PlanJob(JobKind, Observer):
    failure = MigratorError
    refusals = (Blocked, Refused)
    _reported = 0.0

    @cached_property
    def plan(self) -> Plan:
        return Plan.objects.get(pk=self.job.options["plan"])

    def open(self, fence: Artifact | None = None) -> AbstractContextManager[Store]:
        tenant = self.run.tenant
        return open_tenant(self.run.engine(tenant.home), tenant.database, tenant.login, fence)

    def step(self, name: str, message: str) -> None:
        self._reported = time.monotonic()
        self.run.step(name, message)

    def progress(self, name: str, done: int, total: int) -> None:
        self.run.stop_if_cancelled()
        if time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            self.run.log(self.run.line(f"{name}: {done:,} of {total:,} rows.", "progress"))

    def notice(self, line: str) -> None:
        self.run.log(self.run.line(line, "notice"))


@register
class Diagnose(PlanJob):
    name = "uuid_diagnosis"
    operation = "uuid.diagnose"

    def perform(self) -> None:
        # Every command loads this module, and few of them need the scanners.
        from migrator.core.diagnosis import diagnose
        from migrator.core.discovery import discover

        plan = self.plan
        with self.open() as store:
            if wanted := self.job.options.get("discover"):
                plan.profile_text = discover(store, wanted["tables"], self, wanted["choices"]).text
                plan.document = plan.digest = plan.diagnosis = ""
                # Now, so that it can be corrected if the diagnosis refuses it.
                with self.run.lease.transaction():
                    plan.save()
            content, report = diagnose(
                store, plan.profile, plan.content, self, self.job.options["refresh"]
            )
        plan.content, plan.report = content, report
        if report.applied:
            plan.state = Plan.State.APPLIED
        self.job.result = {"issues": len(report.issues), "notices": len(report.notices)}
        with self.run.commit(result=self.job.result):
            plan.save()

    def complete(self) -> None:
        """It changed nothing on the server."""

    def summary(self) -> str:
        return "Diagnosed. Issues: {issues}. Notices: {notices}.".format(**self.job.result)


@register
class Apply(PlanJob):
    """The conversion commits on the tenant's server, and only then can the job say so."""

    name = "uuid_conversion"
    operation = "uuid.apply"
    why_fenced = STILL_FENCED

    def perform(self) -> None:
        from migrator.core.conversion import Conversion

        run, plan = self.run, self.plan
        content, profile = plan.content, plan.profile
        run.step("preflight", "Checking the store's history.")
        with self.open() as store, store.reading():
            history = History(store, profile)
            history.require_applicable(content)
            if not history.up_to_date and (clients := store.other_clients()):
                run.warn(f"The fence will end these connections: {some(clients, 10)}.")
        if history.up_to_date:
            self.finish(Outcome("unchanged", plan=content))
            return

        fence = self.close_tenant()
        try:
            with self.open(fence) as store:
                dry_run = self.job.options["dry_run"]
                outcome = Conversion(store, profile, content, self, dry_run).apply()
        except Blocked as blocked:
            plan.content, plan.report = blocked.plan, blocked.report
            with run.lease.transaction():
                plan.save()
            raise
        self.finish(outcome)

    def close_tenant(self) -> Artifact:
        run, tenant = self.run, self.run.tenant
        run.step("maintenance", "Putting the tenant in maintenance.")
        with run.lease.transaction():
            write_maintenance(tenant)

        run.step("fence", "Closing the database to every writer.")
        # A revert takes over from the fence that its conversion left.
        with run.lease.transaction():
            lift_held_fences(tenant, self.job.actor)
        return run.engine(tenant.home).fence(tenant.database)

    def committing(self, outcome: Outcome) -> None:
        self.run.step("commit", "Committing.")
        if outcome.plan and outcome.report:
            self.plan.content, self.plan.report = outcome.plan, outcome.report
            self.plan.seal = outcome.seal
        # Recorded first, so that whoever recovers this job knows to ask the database.
        result = outcome.as_dict() | {"summary": outcome.summary}
        with self.run.lease.transaction(result={"in_doubt": result}):
            self.run.stop_if_asked()
            self.plan.save()

    def finish(self, outcome: Outcome) -> None:
        self.record(outcome.as_dict() | {"summary": outcome.summary})

    def record(self, result: dict[str, object]) -> None:
        # Not `run.commit`: the database has committed, so a cancellation now comes too late.
        undone = {"error": "", "error_code": "", "cancel_requested": False, "finished_at": None}
        with self.run.lease.transaction(committed=True, result=result, **undone):
            self.mark_plan(result)
        self.job.refresh_from_db()

    def mark_plan(self, result: dict[str, object]) -> None:
        if result["applied"] and result["artifact_sha256"] and (report := self.plan.report):
            self.plan.state = Plan.State.APPLIED
            self.plan.report = replace(report, applied=True)
            self.plan.save()

    def has_committed(self, history: History) -> bool:
        return history.up_to_date

    def resolve_doubt(self) -> bool:
        return "in_doubt" not in self.job.result or self.run.attempt_step(
            "outcome", "Asking the database whether the conversion committed.", self.ask_database
        )

    def ask_database(self) -> None:
        [fence] = journal.open_entries(self.run, "fence")
        # Under the lock, which a commit still on its way would hold.
        with self.open(fence.artifact) as store, store.writing():
            committed = self.has_committed(History(store, self.plan.profile))
        if committed:
            self.record(self.job.result["in_doubt"])
        else:
            self.job.result = {}
            self.run.lease.update(result={})

    @property
    def ids_changed(self) -> bool:
        result = self.job.result
        return result["result"] in ("converted", "reverted") and not result["dry_run"]

    def hold(self) -> None:
        hold_fences = partial(journal.hold_fences, self.run)
        self.run.attempt_step("hold", "Keeping the fence up.", hold_fences)

    def complete(self) -> None:
        if self.ids_changed:
            self.hold()
        elif self.job.journal.exists():
            self.run.attempt_step(
                "reopen", "Lifting the fence and reopening the tenant.", self.reopen
            )

    def reopen(self) -> None:
        journal.lift_fences(self.run)
        # Not `restore_tenant`: by the time recovery repeats this, the job has let the tenant go.
        with self.run.lease.transaction():
            if tenant := self.job.tenant:
                write_status(tenant, self.job.previous_status, self.job.previous_message)

    def summary(self) -> str:
        summary: str = self.job.result["summary"]
        return f"{summary} {self.why_fenced}" if self.ids_changed else summary


@register
class Revert(Apply):
    """A tenant that it finds fenced stays fenced, however it ends."""

    name = "uuid_revert"
    operation = "uuid.revert"
    why_fenced = FENCED_AFTER_REVERT

    def perform(self) -> None:
        from migrator.core.reversal import Reversal, find_checkpoint

        options, profile = self.job.options, self.plan.profile
        digest, seals = options["digest"], {each.seal for each in self.run.tenant.uuid_plans.all()}
        if not options["was_fenced"]:
            self.run.step("preflight", "Checking the checkpoint.")
            with self.open() as store, store.reading():
                find_checkpoint(store, profile, digest, seals)
        with self.open(self.close_tenant()) as store:
            reversal = Reversal(
                store, profile, None, self, options["dry_run"], False, digest, seals
            )
            outcome = reversal.apply()
        self.finish(outcome)

    def mark_plan(self, result: dict[str, object]) -> None:
        if not result["dry_run"]:
            applied = self.plan.tenant.uuid_plans.filter(state=Plan.State.APPLIED)
            applied.filter(digest=result["artifact_sha256"]).update(
                state=Plan.State.REVERTED, job=self.job, updated_at=Now()
            )

    def has_committed(self, history: History) -> bool:
        digest = self.job.result["in_doubt"]["artifact_sha256"]
        return all(each.digest != digest for each in history.checkpoints.all)

    def resolve_doubt(self) -> bool:
        is_certain = super().resolve_doubt()
        if is_certain and not self.job.committed and self.job.options["was_fenced"]:
            self.hold()
        return is_certain

    def complete(self) -> None:
        if self.job.options["was_fenced"]:
            self.hold()
        else:
            super().complete()
