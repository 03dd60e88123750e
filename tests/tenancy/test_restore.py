"""A control database that goes back in time, while the servers do not."""

import sqlite3
from contextlib import closing

import pytest
from django.db import connection
from django.db.models.functions import Now

from tenancy import restoring
from tenancy.errors import EngineError, WrongState
from tenancy.fleet import drain
from tenancy.jobs import queue
from tenancy.models import Job, Tenant
from tenancy.moves.options import MoveOptions
from tenancy.tenants import set_status
from tests.support.scene import LiveScene, recover_now


@pytest.fixture
def backup():
    with closing(sqlite3.connect(":memory:")) as copy:
        yield copy


def restore_after_a_move(scene, backup, step, **options):
    scene.moved(at={step: lambda: connection.connection.backup(backup)}, **options)
    scene.target.sql("INSERT INTO customers (name) VALUES ('since')", scene.database, scene.login)
    backup.backup(connection.connection)


def check_and_locate(scene):
    with pytest.raises(WrongState, match="may still be running"):
        restoring.abandon_jobs()
    Job.objects.update(lease_expires_at=Now())
    assert len(restoring.abandon_jobs()) == 1
    assert [slug for slug, _ in restoring.close_misplaced()] == [scene.slug]
    assert scene.tenant.status == "maintenance"
    assert recover_now() == []
    queue.sweep()

    with pytest.raises(EngineError):
        restoring.locate_tenant(scene.slug, scene.source.server, None)
    restoring.locate_tenant(scene.slug, scene.target.server, None)
    set_status(scene.slug, Tenant.Status.ACTIVE)
    scene.assert_lives_on(scene.target)
    assert scene.target.sql("SELECT 1 FROM customers WHERE name = 'since'", scene.database)
    assert list(restoring.close_misplaced()) == []


@pytest.mark.parametrize("drop_source", [False, True])
def test_a_backup_from_just_before_a_switch_does_not_undo_the_move(scene, backup, drop_source):
    restore_after_a_move(scene, backup, "switch", drop_source=drop_source)
    check_and_locate(scene)


def test_recovery_without_the_check_never_drops_the_only_copy(scene, backup):
    restore_after_a_move(scene, backup, "switch", drop_source=True)
    [job] = recover_now()
    assert "may be the only one" in job.problems["discard"]
    assert scene.target.sql("SELECT 1 FROM customers WHERE name = 'since'", scene.database)


def test_a_backup_from_the_middle_of_a_live_move_does_not_undo_it(postgres_sites, unique, backup):
    scene = LiveScene(*postgres_sites, unique)
    restore_after_a_move(scene, backup, "replicate")
    check_and_locate(scene)


def test_a_server_that_is_down_closes_only_its_own_tenants(postgres):
    postgres.target.host.crash()
    assert list(restoring.close_misplaced()) == []
    postgres.source.host.crash()
    assert [slug for slug, _ in restoring.close_misplaced()] == [postgres.slug]


def test_a_drain_in_the_backup_does_not_go_on_by_itself(sqlite):
    batch, _ = drain.start(sqlite.source.server, None, MoveOptions(), 1)
    restoring.abandon_jobs()
    batch.refresh_from_db()
    assert batch.state == "paused"


def test_an_open_tenant_is_not_pointed_elsewhere(sqlite):
    sqlite.target.create_database(sqlite.database)
    with pytest.raises(WrongState, match="is open"):
        restoring.locate_tenant(sqlite.slug, sqlite.target.server, None)
