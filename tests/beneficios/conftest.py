import json
import shutil
from functools import partial

import pytest
from django.conf import settings as django_settings
from django.test import Client

from beneficios import programs, tasks
from beneficios.audit import broker, delivery, losses, reading
from beneficios.configuration import editing, revisions
from beneficios.resolver import service
from beneficios.sheets.importing import read_file
from beneficios.sheets.notation import Notation
from tenancy.jobs import queue
from tenancy.provisioning import request_create
from tenancy.servers import add_server
from tenancy.tenants import get_tenant
from tests.beneficios.examples import benefit, document, request
from tests.support.servers import wait_for


def stop_resolver():
    """As if the web process had ended."""
    if stopped := service.stop():
        stopped.holder.stop(30)
        stopped.outbox.tally.close()


@pytest.fixture
def resolver(control, monkeypatch):
    """The resolver inside the test's own process, with nothing left by an earlier test."""
    home = django_settings.XOLO_HOME
    for folder in (*home.glob("resolver-*"), home / "queues" / broker.QUEUE):
        shutil.rmtree(folder, ignore_errors=True)
    monkeypatch.setattr(delivery, "courier", delivery.Courier())
    monkeypatch.setattr(delivery, "RETRY_SECONDS", 0)
    monkeypatch.setattr(losses, "_logged_at", {})
    losses._unlogged.clear()
    yield service
    stop_resolver()


class Shop:
    """A tenant, as its operator and its till use it."""

    def __init__(self, slug):
        self.slug, self.key = slug, ""

    @property
    def tenant(self):
        return get_tenant(self.slug)

    @property
    def version(self):
        return revisions.current(self.tenant)[0]

    @property
    def configuration(self):
        return revisions.current(self.tenant)[1]

    def load(self, content, replace=False, **notation):
        content = json.dumps(content) if isinstance(content, dict) else content
        content = content.encode() if isinstance(content, str) else content
        imported = read_file(content, replace, Notation(**notation))
        return editing.apply(self.tenant, *imported, "test", "Imported")

    def open(self):
        self.load(document(benefit()))
        self.key = programs.issue_key(self.tenant)[1]
        return self

    def post(self, body=None, **fields):
        body = json.dumps(request(**fields)) if body is None else body
        headers = {"Authorization": f"Bearer {self.key}"}
        return Client().post("/resolver", body, "application/json", headers=headers)

    def pay(self, **fields):
        response = self.post(**fields)
        assert response.status_code == 200, response.content
        return response.json()

    def audit(self):
        return list(reading.every_decision(self.tenant, reading.Search()))


@pytest.fixture
def new_shop(resolver, tmp_path):
    folder = add_server("files", f"sqlite:///{tmp_path / 'tenants'}")

    def create(slug, server=folder):
        assert queue.inline(partial(request_create, slug, server)).state == "succeeded"
        return Shop(slug)

    return create


@pytest.fixture
def shop(new_shop):
    """Tenant "acme", with a key and one benefit: "diez", 10% off."""
    return new_shop("acme").open()


def take_messages():
    """Wait until this process has shipped its rows, then take them from the real broker."""
    tally = service.running().outbox.tally
    wait_for(lambda: tally.run.shipped == tally.run.numbered)
    taken = []
    with broker.celery_app().connection_for_read() as connection:
        while message := connection.default_channel.basic_get(broker.QUEUE, no_ack=True):
            taken.append(message.payload[0])
    return taken


def consume(messages=None):
    """Do what the worker would."""
    for arguments in take_messages() if messages is None else messages:
        tasks.receive_audit(*arguments)
    tasks.tend_audit()
    while delivery.courier._visits:
        tasks.tend_audit()
