"""The drill's checks pass on a sound fleet, and fail on a damaged one."""

from contextlib import ExitStack

import pytest

from benchmarks import drill, drill_actors
from benchmarks.drill_actors import Exchange, Kill
from benchmarks.drill_fleet import Fleet
from benchmarks.drill_verdict import CATCH_UP_SECONDS, WINDOW_SECONDS, Verdict, loss_windows

pytestmark = pytest.mark.slow


def faults(verdict):
    fresh = Verdict(verdict.fleet, verdict.banks, verdict.tills, verdict.kills)
    checks = "lost_writes failed_requests unexplained_audit_losses misplaced_tenants leftovers"
    return {check: found for check in checks.split() if (found := [*getattr(fresh, check)()])}


def test_the_checks_notice_what_they_are_for(monkeypatch):
    monkeypatch.setattr(drill_actors, "BETWEEN_KILLS_SECONDS", (100, 100))
    monkeypatch.setattr(drill_actors.Operator, "move", lambda *_: None)
    with ExitStack() as stack:
        fleet = Fleet(stack, tenants=2)
        verdict = drill.exercise(fleet, seconds=2, seed=0)
        drill.settle(fleet, verdict)
        assert faults(verdict) == {}

        for shop in fleet.shops:
            fleet.home(shop).sql("DELETE FROM bank_transfers WHERE id = 1", shop.slug)
            fleet.home(shop).sql("DELETE FROM xolo_benefit_decision", shop.slug)
            other = fleet.servers[shop.servers[1]]
            other.sql(f"CREATE DATABASE {shop.slug}")
            other.sql("CREATE TABLE bank_accounts (id int, balance int)", shop.slug)
            verdict.tills[shop].unanswered.append(Exchange(0, 1, 2, status=0))
        assert {check: len(found) for check, found in faults(verdict).items()} == {
            "lost_writes": 2,
            "failed_requests": 2,
            # For each tenant, and for each of the two totals.
            "unexplained_audit_losses": 4,
            "misplaced_tenants": 2,
            "leftovers": 2,
        }


def test_only_an_outage_that_held_rows_back_lengthens_a_loss_window():
    def window(outage, web_dies):
        kills = [Kill(outage, 100, 100, 105), Kill("web worker", web_dies, web_dies, web_dies)]
        return [*loss_windows(kills)][-1]

    assert window("redis", 103) == (100 - WINDOW_SECONDS, 103)
    assert window("control", 103) == (103 - WINDOW_SECONDS, 103)
    later = 106 + CATCH_UP_SECONDS
    assert window("redis", later) == (later - WINDOW_SECONDS, later)
    assert [*loss_windows([Kill("mover", 1, 1, 1), Kill("postgres-1", 2, 2, 5)])] == []
