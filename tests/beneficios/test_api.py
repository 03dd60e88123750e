import json
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from beneficios.models import Revision
from tenancy import credentials
from tenancy.errors import InvalidInput
from tenancy.models import ApiToken
from tenancy.tenants import set_status
from tests.beneficios.examples import EVERYTHING, benefit

BENEFITS = "/api/v1/tenants/acme/benefits/"


def caller(*scopes, tenant=None):
    secret = credentials.issue_token("tool", scopes, tenant)[1]

    def call(method, path, body=None):
        content = body if isinstance(body, str) else json.dumps(body)
        headers = {"Authorization": f"Bearer {secret}"}
        return Client().generic(method, path, content, "application/json", headers=headers)

    return call


@pytest.fixture
def api(shop):
    return caller("benefits:read", "benefits:write")


@pytest.mark.parametrize(
    ("route", "record"),
    [
        ("branches", {"code": "sur", "name": "Sur", "timezone": "UTC"}),
        ("customer-types", {"code": "vip", "name": "VIP"}),
        ("benefits", EVERYTHING["benefits"][0]),
    ],
)
def test_each_kind_of_record_can_be_added_read_changed_and_deleted(api, route, record):
    listing = f"/api/v1/tenants/acme/{route}/"
    one = f"{listing}{record['code'].upper()}/"
    created = api("POST", listing, record)
    assert (created.status_code, created.json()) == (201, record)
    assert api("POST", listing, record).status_code == 409
    assert record in api("GET", listing).json()["results"]
    assert api("PATCH", one, {"name": "Otro"}).json() == record | {"name": "Otro"}
    assert api("PUT", one, record).json() == api("GET", one).json() == record
    assert api("DELETE", one).status_code == 204
    assert [api(method, one, {}).status_code for method in ("GET", "PUT", "DELETE")] == [404] * 3


def test_a_change_is_served_at_once_and_recorded_with_its_token(api, shop):
    shop.pay()
    assert api("PATCH", f"{BENEFITS}diez", '{"percent": 12.1}').status_code == 200
    assert shop.pay()["discount"] == "121.00"
    latest = Revision.objects.first()
    assert (latest.summary, latest.actor[:8]) == ('Updated benefit "diez".', "api:tool")


def test_a_renamed_branch_keeps_its_benefits_and_a_listed_one_cannot_go(api, shop):
    api("PATCH", f"{BENEFITS}diez/", {"branches": ["NORTE"]})
    refused = api("DELETE", "/api/v1/tenants/acme/branches/norte/")
    assert (refused.status_code, "diez" in refused.json()["error"]["message"]) == (409, True)
    api("PATCH", "/api/v1/tenants/acme/branches/norte/", {"code": "sur"})
    assert shop.configuration.benefits[0].branches == ("sur",)
    assert api("PATCH", "/api/v1/tenants/acme/branches/sur/", {"code": "Centro"}).status_code == 409


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (benefit("x", percent="200"), "percent"),
        (benefit("x", branches=["theirs"]), "branches"),
        (benefit("x", tenant=2), "tenant"),
        (benefit("x", name="\ud800"), "name"),
        (benefit("x", percent=float("nan")), "percent"),
        (benefit("x") | {"code": ["x"]}, "code"),
        ([], ""),
    ],
)
def test_a_bad_record_is_refused_by_field(api, shop, new_shop, body, field):
    new_shop("globex").load({"branches": [{"code": "theirs", "name": "T", "timezone": "UTC"}]})
    response = api("POST", BENEFITS, body)
    assert response.status_code == 400
    assert [problem["field"] for problem in response.json()["error"]["problems"]] == [field]
    assert shop.version == 1


def test_every_refusal_has_a_code(api):
    for response, status, code in (
        (Client().get(BENEFITS), 401, "API_NOT_AUTHENTICATED"),
        (api("POST", BENEFITS, "{"), 400, "API_PARSE_ERROR"),
        (api("POST", BENEFITS, "[" * 100_000), 400, "API_PARSE_ERROR"),
        (api("POST", BENEFITS, " " * 2_000_000), 413, "API_TOO_LARGE"),
        (api("GET", "/api/v1/nothing"), 404, "API_NOT_FOUND"),
        (api("DELETE", BENEFITS), 405, "API_METHOD_NOT_ALLOWED"),
        (api("GET", "/api/v1/tenants/nobody/benefits/"), 404, "TENANCY_TENANT_NOT_FOUND"),
    ):
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    set_status("acme", "suspended")
    assert api("GET", BENEFITS).status_code == 403


def test_a_token_is_limited_by_its_scopes_its_tenant_and_its_life(shop, new_shop):
    reader = caller("benefits:read")
    assert reader("GET", "/api/v1/").json()["token"]["scopes"] == ["benefits:read"]
    assert (reader("GET", BENEFITS).status_code, reader("POST", BENEFITS).status_code) == (200, 403)
    theirs = caller("benefits:read", tenant=new_shop("globex").tenant)
    paths = [f"/api/v1/tenants/{slug}/benefits/" for slug in ("globex", "acme", "nobody")]
    assert [theirs("GET", path).status_code for path in paths] == [200, 403, 403]
    assert (
        Client().get(BENEFITS, headers={"Authorization": f"Bearer {shop.key}"}).status_code == 401
    )
    ApiToken.objects.filter(tenant=None).update(expires_at=timezone.now() - timedelta(seconds=1))
    credentials.revoke(ApiToken.objects.get(tenant__isnull=False))
    assert "expired" in reader("GET", BENEFITS).json()["error"]["message"]
    assert "revoked" in theirs("GET", paths[0]).json()["error"]["message"]


def test_metrics_need_a_token_with_their_scope(api, shop):
    assert [Client().get("/metrics").status_code, api("GET", "/metrics").status_code] == [401, 401]
    scraper = caller("metrics:read")
    assert b'configuracion_version{tenant="acme"} 1.0' in scraper("GET", "/metrics").content
    credentials.revoke(ApiToken.objects.first())
    assert scraper("GET", "/metrics").status_code == 401
    with pytest.raises(InvalidInput, match="every tenant"):
        caller("metrics:read", tenant=shop.tenant)
