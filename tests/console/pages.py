"""Every page of the console, on a small fleet that has something of everything."""

import re

from tenancy.fleet import batches, drain
from tenancy.jobs import queue
from tenancy.models import Job, Server
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.servers import add_server
from tenancy.templatetags.console import page_of
from tests.fleet.world import populate, routes


def eventful_fleet(folder):
    acme, globex = populate(folder)
    # The copy that its first move kept is in the way.
    back = Server.objects.get(name="one")
    assert queue.inline(lambda: request_move("globex", back, MoveOptions())).state == "failed"
    add_server("three", f"sqlite:///{folder / 'three'}")
    batch, _ = drain.start(Server.objects.get(name="two"), None, MoveOptions(), None, "")
    batches.pause(batch.pk, "")
    return acme, globex


def every_page(console, tenant):
    # Nothing links to Django's history of a row, which the log replaces.
    ours = [each for each in routes() if re.match(r"/admin/(?!.*/history/)", each.pattern)]
    addresses = [route.address(tenant) for route in ours]
    addresses += ["/admin/search/?find=e", page_of(Job.objects.get(state="failed"))]
    addresses += [
        f"/admin/beneficios/tenantbenefits/{tenant.pk}/simulate/?branch=centro&amount=9&currency=ARS"
    ]
    answers = {address: console.get(address) for address in addresses}
    return {
        address: answer
        for address, answer in answers.items()
        if answer.status_code == 200 and "text/html" in answer["Content-Type"]
    }
