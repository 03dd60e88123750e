import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from django.db.models import Q

from migrator import arguments, cli, plans
from migrator.core import plan as files
from migrator.core.findings import Blocked, Report
from migrator.core.history import different_plan
from migrator.core.observer import Outcome
from migrator.errors import Refused
from migrator.jobs import STILL_FENCED
from migrator.models import Plan
from migrator.stores.base import Store
from tenancy.management.base import Failure, XoloCommand
from tenancy.models import Job
from tenancy.tenants import get_tenant


class TenantTarget(cli.Target):
    def __init__(self, command: XoloCommand, options: Namespace) -> None:
        super().__init__(options)
        self.command, self.tenant = command, get_tenant(options.tenant)
        # Until it is activated the database admits nobody, and the applied plan answers for it.
        applied = self.tenant.uuid_plans.filter(state=Plan.State.APPLIED)
        fences = self.tenant.held_fences
        self.is_fenced = fences.filter(Q(job__committed=True) | Q(state="held")).exists()
        latest = applied.first() if self.is_fenced else None
        is_meant = (options.action == "export" and not self.profile_text) or (
            latest and latest.profile.key_columns == self.profile.key_columns
        )
        self.held = latest if is_meant else None

    def open(self) -> AbstractContextManager[Store]:
        if self.is_fenced:
            raise Refused(
                f'tenant "{self.tenant}" is fenced since its IDs changed. Activate it first.'
            )
        return plans.tenant_store(self.tenant)

    def diagnose(self, plan: files.Plan | None) -> tuple[files.Plan, Report]:
        if self.held and (report := self.held.report):
            if plan and plan.digest != self.held.digest:
                raise different_plan(self.held.digest, plan)
            return self.applied_plan(), report
        return super().diagnose(plan)

    def applied_plan(self) -> files.Plan:
        content = self.held.content if self.held else None
        return content or super().applied_plan()

    def check_history(self) -> None:
        if not self.held:
            super().check_history()

    def apply(self, plan: files.Plan | None, dry_run: bool) -> tuple[dict[str, Any], str]:
        if self.held:
            outcome = Outcome("unchanged", plan=self.diagnose(plan)[0])
            return outcome.as_dict(), f"{outcome.summary} {STILL_FENCED}"
        slug, actor = self.tenant.slug, self.command.actor
        request = partial(plans.request_one_off, slug, plan, self.profile_text, dry_run, actor)
        return self._run(request)

    def revert(self, digest: str, dry_run: bool) -> tuple[dict[str, Any], str]:
        slug, actor = self.tenant.slug, self.command.actor
        return self._run(
            partial(plans.request_revert, slug, digest, self.profile_text, dry_run, actor)
        )

    def _run(self, request: Callable[[], Job]) -> tuple[dict[str, Any], str]:
        try:
            job = self.command.run_inline(request)
        except Failure as failure:
            if failure.code == Blocked.code:
                blocked = Plan.objects.get(job=failure.document["job"])
                if (content := blocked.content) and (report := blocked.report):
                    raise Blocked(content, report) from None
            raise
        return job.as_dict(), f"{job.summary} {job.advice}".strip()


class Command(XoloCommand):
    help = arguments.DESCRIPTION

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_arguments(parser)

    def handle(self, *args: Any, **given: Any) -> None:
        self.json, options = given["json"], Namespace(**given)
        if status := cli.run(
            cli.Dsn if options.tenant is None else partial(TenantTarget, self), options
        ):
            sys.exit(status)
