"""What must not grow with the fleet. benchmarks/fleet_scale.py has the times."""

import pytest

from tenancy import credentials
from tenancy.models import LogEntry
from tenancy.scopes import SCOPES
from tests.fleet.crowd import FILTERED, add_crowd, addresses, queries_by_page
from tests.fleet.world import populate


@pytest.mark.slow
def test_no_page_or_list_makes_more_queries_for_more_tenants(operator, tmp_path):
    [acme] = populate(tmp_path, ["acme"])
    acme.refresh_from_db()
    pages, secret = addresses(acme), credentials.issue_token("tool", SCOPES)[1]
    add_crowd(acme, acme.server, range(2))
    few = queries_by_page(pages, operator, secret)
    assert few.keys() > {*FILTERED, "/admin/tenancy/tenant/", "/api/v1/plans/"}
    add_crowd(acme, acme.server, range(2, 12))
    many = queries_by_page(few, operator, secret)
    assert {page: (few[page], many[page]) for page in few if many[page] > few[page]} == {}


def test_the_logs_pages_hold_each_matching_line_once_and_in_order(console):
    levels = ["info", "error"] * 60
    lines = LogEntry.objects.bulk_create(LogEntry(level=level) for level in levels)
    pages = [console.get(f"/admin/tenancy/logentry/?level__exact=info&p={n}") for n in (1, 2)]
    assert [line for page in pages for line in page.context["cl"].result_list] == lines[::2][::-1]
