"""The web server's settings: `gunicorn --config python:xolo.gunicorn`. `serve` uses them."""

import gc
import sys
from typing import Any

from xolo import environment
from xolo.logs import JSON_LOGGING

wsgi_app = "xolo.wsgi"
worker_class = "xolo.worker.LaneWorker"
threads = 4
# A gateway keeps its connections, and one that is closed as it is reused fails a charge.
keepalive = 75
# Time enough to flush the audit past a broker that has hung.
graceful_timeout = 15
# By default, every gunicorn of one user shares one control socket.
control_socket_disable = True
if environment.flag("XOLO_JSON_LOGS", False):
    logconfig_dict = JSON_LOGGING


def post_worker_init(worker: Any) -> None:
    from beneficios.resolver import service

    service.running()
    # A full collection of what start-up has made would stall every request for tens of ms.
    gc.collect()
    gc.freeze()


def worker_exit(server: Any, worker: Any) -> None:
    # Also called in the master, which has no service and must not import Django.
    if service := sys.modules.get("beneficios.resolver.service"):
        service.stop()
