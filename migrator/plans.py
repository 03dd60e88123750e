"""What the console and `--tenant` do with a tenant's plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypedDict

import msgspec
from django.db import transaction

from migrator.core import plan as files
from migrator.core.inventory import Inventory
from migrator.core.plan import Cell, Override
from migrator.core.serialized.scan import is_utf8, label
from migrator.errors import Refused
from migrator.jobs import Apply, Diagnose, PlanJob, Revert
from migrator.models import Plan
from migrator.profiles import load_profile
from migrator.stores.base import Store
from migrator.stores.catalog import literal
from migrator.stores.tenant import open_tenant, require_convertible
from tenancy.jobs import queue
from tenancy.models import Job, Tenant
from tenancy.tenants import lock_free_tenant, note


class Wanted(TypedDict):
    """What to discover: the tables, and fields to give each one's family."""

    tables: list[str]
    choices: dict[str, object]


@contextmanager
def tenant_store(tenant: Tenant) -> Iterator[Store]:
    """For reading, outside any job."""
    require_convertible(tenant.home.engine)
    with tenant.home.open() as engine, open_tenant(engine, tenant.database, tenant.login) as store:
        yield store


def lock_draft(plan: Plan) -> Plan:
    """Call inside a transaction. Returns the plan as it is now."""
    lock_free_tenant(plan.tenant.slug)
    current = Plan.objects.get(pk=plan.pk)
    if current.state != Plan.State.DRAFT:
        raise Refused(f"the {plan} has been applied, and an applied plan never changes.")
    return current


def start_job(kind: type[PlanJob], plan: Plan, actor: str, **options: object) -> Job:
    tenant = plan.tenant
    require_convertible(tenant.home.engine)
    plan.job = queue.create(
        kind, tenant, actor, source=tenant.home, options={"plan": plan.pk, **options}
    )
    plan.save()
    return plan.job


def request_first_diagnosis(
    slug: str,
    content: files.Plan | None,
    profile_text: str,
    actor: str,
    wanted: Wanted | None = None,
) -> Job:
    load_profile(profile_text)
    tenant = lock_free_tenant(slug)
    if tenant.uuid_plans.filter(state=Plan.State.DRAFT).exists():
        raise Refused(f'tenant "{tenant}" has a plan already. Open it from the tenant\'s page.')
    plan = Plan.objects.create(tenant=tenant, profile_text=profile_text)
    if content:
        plan.content = content
    return start_job(Diagnose, plan, actor, refresh=False, discover=wanted)


def request_discovery(plan: Plan, wanted: Wanted, actor: str) -> Job:
    return start_job(Diagnose, lock_draft(plan), actor, refresh=False, discover=wanted)


def request_profile(shown: Plan, text: str, actor: str) -> Job:
    """Replaces the profile, fits the mapping to it, and diagnoses."""
    plan, families = lock_draft(shown), load_profile(text).families
    if plan.profile_text != shown.profile_text:
        raise Refused("the profile has changed since this page was opened. Go back and review it.")
    if content := plan.content:
        earlier = plan.profile.families
        ids = {
            name: content.ids.get(name, {})
            for name in families.keys() & earlier.keys()
            if families[name].version == earlier[name].version
        }
        plan.content = msgspec.structs.replace(content, ids=ids)
    plan.profile_text, plan.diagnosis = text, ""
    note(plan.tenant.slug, "uuid.plan", "Changed the profile.", actor)
    return start_job(Diagnose, plan, actor, refresh=True)


def request_diagnosis(plan: Plan, actor: str, refresh: bool = False) -> Job:
    return start_job(Diagnose, lock_draft(plan), actor, refresh=refresh)


def request_upload(plan: Plan, content: files.Plan, profile_text: str, actor: str) -> Job:
    """Replaces the plan, and its profile if one is given, and diagnoses it."""
    plan = lock_draft(plan)
    plan.content, plan.diagnosis = content, ""
    plan.profile_text = profile_text or plan.profile_text
    load_profile(plan.profile_text)
    note(plan.tenant.slug, "uuid.plan", f"Uploaded plan {plan.digest[:12]}.", actor)
    return start_job(Diagnose, plan, actor, refresh=False)


def request_apply(plan: Plan, reviewed_digest: str, dry_run: bool, actor: str) -> Job:
    plan = lock_draft(plan)
    if not plan.digest or plan.digest != reviewed_digest:
        raise Refused("the plan has changed since this page was opened. Go back and review it.")
    note(plan.tenant.slug, "uuid.confirm", "Confirmed a backup and stopped writers.", actor)
    return start_job(Apply, plan, actor, dry_run=dry_run)


def request_revert(slug: str, digest: str, profile_text: str, dry_run: bool, actor: str) -> Job:
    """Of the latest conversion. A digest or a profile that is given must be that one's."""
    tenant = lock_free_tenant(slug, even_fenced=True)
    require_convertible(tenant.home.engine)
    note(slug, "uuid.confirm", "Confirmed a backup and stopped writers.", actor)
    fenced = tenant.held_fences.exists()
    plan = one_off(tenant, profile_text)
    return start_job(Revert, plan, actor, digest=digest, dry_run=dry_run, was_fenced=fenced)


def one_off(tenant: Tenant, profile_text: str) -> Plan:
    tenant.uuid_plans.filter(state=Plan.State.ONE_OFF).delete()
    return Plan.objects.create(tenant=tenant, state=Plan.State.ONE_OFF, profile_text=profile_text)


def request_one_off(
    slug: str, content: files.Plan | None, profile_text: str, dry_run: bool, actor: str
) -> Job:
    plan = one_off(lock_free_tenant(slug), profile_text)
    if content:
        plan.content = content
    return start_job(Apply, plan, actor, dry_run=dry_run)


def set_override(plan: Plan, cell: Cell, override: Override | None, actor: str) -> None:
    """None removes it."""
    with transaction.atomic():
        plan = lock_draft(plan)
        if not (content := plan.content):
            raise Refused("the plan has no mapping yet. Diagnose it first.")
        others = [each for each in content.overrides if each.cell != cell]
        overrides = [*others, override] if override else others
        plan.content = msgspec.structs.replace(content, serialized_overrides=overrides)
        plan.save()
        verb = "Saved" if override else "Removed"
        note(plan.tenant.slug, "uuid.plan", f"{verb} the override of {label(cell)}.", actor)


def add_draft(plan: Plan, cell: Cell) -> None:
    """For a row that does not block, such as an event with a notice."""
    table, row, column = cell
    with tenant_store(plan.tenant) as store, store.reading():
        texts = [
            text or ""
            for source in Inventory(plan.profile, store.catalog()).serialized
            if (source.table.name, source.column.name) == (table, column)
            for (text,) in store.rows(
                f"SELECT {source.column.text} FROM {source.table.sql} "
                f"WHERE {source.row_id.text} = {literal(row)}"
            )
        ]
    if not texts or not is_utf8(texts[0]):
        raise Refused(f"{label(cell)} does not exist, or is not UTF-8 text. Check the row's ID.")
    with transaction.atomic():
        plan = lock_draft(plan)
        if not (report := plan.report):
            raise Refused("the plan has no diagnosis yet. Diagnose it first.")
        if all(draft.cell != cell for draft in report.drafts):
            draft = Override(*cell, texts[0], texts[0])
            plan.report = replace(report, drafts=[*report.drafts, draft])
            plan.save()


def open_drafts(plan: Plan, content: files.Plan | None) -> list[Override]:
    """Those that no override has answered. A stale override has not."""
    answered = {(each.cell, each.before) for each in content.overrides} if content else set()
    drafts = report.drafts if (report := plan.report) else []
    return [draft for draft in drafts if (draft.cell, draft.before) not in answered]
