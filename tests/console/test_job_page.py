"""What a job's page makes of its row and its log."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tenancy.admin import progress
from tenancy.fleet import metrics
from tenancy.jobs import queue
from tenancy.models import Job, Server
from tenancy.templatetags.console import page_of
from tenancy.tenants import set_status


def states(page):
    return {step.name: step.state for step in page.context["steps"]}


@pytest.mark.parametrize("live", [False, True])
def test_the_steps_that_a_page_promises_are_those_that_a_move_takes(postgres, console, live):
    job = queue.in_background(postgres.request(live=live))
    promised = states(console.get(page_of(job)))
    assert set(promised.values()) == {"waiting"}
    queue.run_if_queued(job.pk)
    taken = states(console.get(page_of(job)))
    assert [*taken][: len(promised)] == [*promised]
    assert set(taken.values()) == {"done"}


def test_a_failed_move_shows_its_step_its_cause_and_the_way_to_try_again(sqlite, console):
    job = queue.in_background(sqlite.request())
    Server.objects.filter(name="two").update(path=sqlite.source.server.path)
    queue.run_if_queued(job.pk)
    page = console.get(page_of(job))
    assert states(page) == {"lock": "done", "preflight": "failed"}
    assert "What went wrong" in page.text
    assert [button.label for button in page.context["next_buttons"]] == ["Move"]
    assert "data-live" not in page.text


def test_a_job_read_as_queued_shows_nothing_that_was_logged_a_moment_later(sqlite, console):
    job = queue.in_background(sqlite.request())
    job.log.create(operation="database.move.step", message="Just begun.", data={"step": "lock"})
    page = console.get(page_of(job))
    assert "Just begun." not in page.text
    assert states(page)["lock"] == "waiting"


@pytest.mark.parametrize(
    ("tables", "seconds", "percent", "left"),
    [
        ([(100, 100, "copied"), (100, 700, "copying")], 10, 25, timedelta(seconds=30)),
        ([(100, 100, "copied"), (100, 700, "copying")], 1, 25, None),
        # The server's statistics are stale, or it has none.
        ([(900, 100, "copying"), (0, 300, "waiting")], 9, 75, timedelta(seconds=3)),
        ([(900, 0, "copying")], 9, None, None),
        ([(0, 500, "waiting")], 9, 0, None),
        ([(0, 0, "copied")], 9, 100, None),
    ],
)
def test_the_estimate_follows_the_rate_so_far(tables, seconds, percent, left):
    job = Job(progress=[dict(zip(("rows", "estimate", "state"), t, strict=True)) for t in tables])
    step = progress.Step("copy", "running", timedelta(seconds=seconds))
    assert progress.copying(job, [step])[2:] == (percent, left)


def test_a_job_whose_lease_has_run_out_is_shown_as_stalled(sqlite, console):
    job = queue.in_background(sqlite.request())
    for seconds, is_stalled in ((30, False), (-1, True)):
        expiry = timezone.now() + timedelta(seconds=seconds)
        Job.objects.update(state="running", lease_expires_at=expiry)
        for address in (page_of(job), "/admin/"):
            assert ("xolo-stalled" in console.get(address).text) == is_stalled


def test_a_dead_move_on_hold_offers_no_cutover_and_raises_the_alert(sqlite, console):
    job = queue.in_background(sqlite.request())
    Job.objects.update(state="running", step="hold", lease_expires_at=timezone.now())
    page = console.get(page_of(job))
    assert [button.label for button in page.context["buttons"]] == ["Cancel job"]
    assert "Caught up" not in page.text
    [unsettled] = [each for each in metrics.jobs() if each.name == "xolo_jobs_unsettled"]
    assert unsettled.samples[0].value == 1


def test_a_job_that_leaves_its_tenant_closed_offers_to_activate_it(sqlite, console):
    set_status(sqlite.slug, "maintenance")
    assert f"{page_of(sqlite.tenant).removesuffix('change/')}activate/" in (
        console.get(page_of(sqlite.moved())).text
    )
