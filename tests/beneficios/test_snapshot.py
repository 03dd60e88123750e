import threading
from contextlib import suppress

import pytest
from django.db import connection, transaction
from django.db.models import RestrictedError
from django.test import Client

from beneficios.configuration import editing, revisions
from beneficios.errors import InvalidConfiguration
from beneficios.models import Benefit, Branch, Program, Revision
from beneficios.snapshot import holder, loading
from tenancy.errors import InvalidInput
from tenancy.models import LogEntry
from tenancy.tenants import remove_tenant
from tests.beneficios.conftest import stop_resolver
from tests.beneficios.examples import benefit, document
from tests.support.servers import wait_for


def row(shop, model=Benefit, code="diez"):
    return model.objects.get(tenant=shop.tenant, code=code)


def set_percent(shop, percent):
    saved = row(shop)
    saved.percent = percent
    saved.save()


def fail(*_):
    raise OSError("out of reach")


def test_a_save_a_link_and_a_delete_each_show_in_the_next_answer(shop):
    assert shop.pay()["discount"] == "100.00"
    set_percent(shop, 20)
    assert shop.pay()["discount"] == "200.00"
    row(shop).branches.add(row(shop, Branch, "norte"))
    assert shop.pay()["discount"] == "0.00"
    row(shop, Branch, "norte").benefits.clear()
    assert shop.pay()["discount"] == "200.00"
    row(shop).delete()
    assert (shop.pay()["discount"], shop.pay()["config_version"]) == ("0.00", 5)


def test_a_transaction_rebuilds_once_after_its_commit_and_only_its_tenant(
    shop, new_shop, resolver, monkeypatch
):
    new_shop("globex").open()
    untouched = resolver.running().snapshot().tenants["globex"].catalog
    published, publish = [], revisions.publish
    monkeypatch.setattr(revisions, "publish", lambda *a: published.append(a[0]) or publish(*a))
    with transaction.atomic():
        set_percent(shop, 20)
        set_percent(shop, 30)
        row(shop).branches.add(row(shop, Branch, "centro"))
        assert shop.pay()["discount"] == "100.00"
    assert published == [shop.tenant.pk]
    assert (shop.pay()["discount"], shop.version) == ("300.00", 2)
    assert resolver.running().snapshot().tenants["globex"].catalog is untouched


def test_a_rolled_back_edit_never_shows_and_does_not_hide_the_next(shop):
    with suppress(OSError), transaction.atomic():
        set_percent(shop, 99)
        fail()
    assert (shop.pay()["discount"], shop.version) == ("100.00", 1)
    with transaction.atomic():
        with suppress(OSError), transaction.atomic():
            set_percent(shop, 98)
            fail()
        set_percent(shop, 20)
    assert (shop.pay()["discount"], shop.version) == ("200.00", 2)


def test_the_periodic_refresh_catches_update_and_raw_sql(shop, settings):
    settings.XOLO_SNAPSHOT_REFRESH_SECONDS = 0.2
    shop.pay()
    Benefit.objects.update(percent=20)
    wait_for(lambda: shop.pay()["discount"] == "200.00")
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO beneficios_excludedbranchlink (benefit_id, target_id) VALUES (%s, %s)",
            [row(shop).pk, row(shop, Branch, "centro").pk],
        )
        wait_for(lambda: shop.pay()["discount"] == "0.00")
        cursor.execute("UPDATE beneficios_resolverkey SET revoked_at = created_at")
        wait_for(lambda: shop.post().status_code == 401)


def test_a_refresh_with_nothing_changed_reads_no_configuration(shop, monkeypatch):
    published = []
    monkeypatch.setattr(revisions, "publish", lambda *arguments: published.append(arguments))
    revisions.publish_unsignalled()
    assert not published


@pytest.mark.parametrize(
    "damage", ["percent = 500", "valid_until = '31/03/2020'", "weekdays = '{}'", "min_amount = 'x'"]
)
def test_bad_data_keeps_the_last_good_version_and_spares_other_tenants(shop, new_shop, damage):
    other = new_shop("globex").open()
    shop.pay()
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE beneficios_benefit SET {damage} WHERE id = %s", [row(shop).pk])
    Benefit.objects.filter(tenant=other.tenant).update(percent=20)
    revisions.publish_unsignalled()
    assert (shop.pay()["discount"], other.pay()["discount"]) == ("100.00", "200.00")
    assert damage.split()[0] in Program.objects.get(tenant=shop.tenant).problem
    assert LogEntry.objects.filter(tenant_slug="acme", level="error").count() == 1

    with pytest.raises(InvalidConfiguration, match="Mend them first"):
        shop.load({"benefits": [benefit("otro")]})
    assert [change.action for change in shop.load(document(benefit(percent="30")))] == ["repaired"]
    assert shop.pay()["discount"] == "300.00"
    assert not Program.objects.get(tenant=shop.tenant).problem


def test_a_tenant_that_never_had_a_good_version_gets_503(shop):
    Revision.objects.all().delete()
    assert shop.post().status_code == 503


def test_a_failed_rebuild_keeps_the_last_good_snapshot_and_is_tried_again(shop, monkeypatch):
    shop.pay()
    with monkeypatch.context() as broken:
        broken.setattr(loading, "read_documents", fail)
        set_percent(shop, 20)
        assert (shop.pay()["discount"], shop.pay()["config_version"]) == ("100.00", 1)
    wait_for(lambda: shop.pay()["discount"] == "200.00")


def test_a_version_that_this_host_cannot_load_keeps_the_last_good_one(shop, monkeypatch):
    shop.pay()
    monkeypatch.setattr(holder, "Catalog", fail)
    set_percent(shop, 20)
    assert (shop.pay()["discount"], shop.pay()["config_version"]) == ("100.00", 1)


def test_a_slow_reader_does_not_bring_back_an_older_version(shop, resolver, monkeypatch):
    running, read = resolver.running().holder, loading.read_tenants
    has_read, may_swap = threading.Event(), threading.Event()

    def slow(slug):
        found = read(slug)
        if threading.current_thread() is reader:
            has_read.set()
            may_swap.wait(30)
        return found

    reader = threading.Thread(target=lambda: (running.reload(), connection.close()))
    monkeypatch.setattr(loading, "read_tenants", slow)
    reader.start()
    has_read.wait(30)
    set_percent(shop, 20)
    may_swap.set()
    reader.join()
    assert shop.pay()["discount"] == "200.00"


def test_a_damaged_copy_on_disk_is_a_503_and_never_no_benefit(shop, settings, monkeypatch):
    shop.pay()
    stop_resolver()
    monkeypatch.setattr(loading, "read_tenants", fail)
    assert shop.pay()["discount"] == "100.00"
    for damaged, readiness in (("*.document", 200), ("index", 503)):
        stop_resolver()
        [file] = settings.XOLO_HOME.glob(f"resolver-*/snapshot/{damaged}")
        file.write_bytes(file.read_bytes()[:20])
        assert (shop.post().status_code, Client().get("/readyz").status_code) == (503, readiness)


def test_two_tenants_rows_cannot_be_linked(shop, new_shop):
    theirs = row(new_shop("globex").open(), Branch, "centro")
    ours = row(shop)
    for link in (
        lambda: ours.branches.add(theirs),
        lambda: theirs.excluding_benefits.add(ours),
        lambda: Benefit.branches.through.objects.create(benefit=ours, target=theirs),
    ):
        with pytest.raises(InvalidInput, match="its own tenant"):
            link()
    theirs.tenant = shop.tenant
    with pytest.raises(InvalidInput, match="another tenant"):
        theirs.save()
    through = Benefit.branches.through
    through.objects.bulk_create([through(benefit=ours, target=theirs)])
    revisions.publish_unsignalled()
    assert "another tenant" in Program.objects.get(tenant=shop.tenant).problem


def test_a_branch_that_a_benefit_lists_goes_only_with_its_tenant(shop):
    shop.load(document(benefit(branches=["norte"])))
    with pytest.raises(RestrictedError):
        row(shop, Branch, "norte").delete()
    shop.pay()
    remove_tenant("acme", typed="acme")
    assert shop.post().status_code == 401


def test_a_restore_brings_back_exactly_that_version_as_a_new_one(shop):
    first = shop.configuration
    sur = {"code": "sur", "name": "Sur", "timezone": "UTC"}
    shop.load({"branches": [sur], "benefits": [benefit(branches=["sur"]), benefit("otro")]})
    editing.delete(shop.tenant, "customer_types", "socio")
    editing.restore(revisions.get_revision(shop.tenant, 1))
    assert (shop.version, shop.configuration) == (4, first)
