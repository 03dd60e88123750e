import json
import re

import pytest

pytestmark = pytest.mark.slow


def test_the_demo_shows_all_three_parts_and_can_run_again_after_any_change(xolo, tmp_path):
    xolo.environment |= {"XOLO_HOME": str(tmp_path), "XOLO_TENANT_APPS": ""}
    xolo("migrate")
    first = xolo("demo").stdout
    jobs = xolo("jobs", "list", "--json").json()
    assert ("move", "succeeded") in {(job["kind"], job["state"]) for job in jobs}
    assert "/admin/migrator/plan/1/change/" in first
    report = xolo("migrate_uuid", "diagnose", "--tenant", "initech", status=1).json()
    assert "add a serialized override" in report["issues"][0]

    second = xolo("demo").stdout
    assert re.search("Password: .+", first)[0] in second
    assert xolo("jobs", "list", "--json").json() == jobs
    audit = [json.loads(line) for line in xolo("benefits", "audit", "acme").stdout.splitlines()]
    assert len(audit) == 600
    given = {benefit["code"] for row in audit for benefit in row["answer"]["benefits"]}
    assert given >= {"jubilados", "mie30", "club"}

    for slug in ("acme", "initech"):
        xolo("tenants", "remove", slug, "--confirm", slug)
    assert re.search("Password: .+", first)[0] in xolo("demo").stdout
    assert [each["slug"] for each in xolo("tenants", "list", "--json").json()] == ["globex"]
