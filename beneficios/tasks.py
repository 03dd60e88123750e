"""The audit's consumer. It runs on `broker.QUEUE`."""

import base64
import logging
import time

from celery import shared_task
from celery.exceptions import Reject
from django.db import Error as DatabaseError
from django.db import connection

from beneficios.audit import batches, broker, delivery, ledger, traffic
from beneficios.audit.losses import log_remainder
from beneficios.conf import conf

DELIVER_SECONDS = 2
PAUSE_SECONDS = 1

logger = logging.getLogger(__name__)


@shared_task(name=broker.TASK, ignore_result=True, acks_late=True)
def receive_audit(source_id: int, packed: str) -> None:
    try:
        ledger.receive(source_id, batches.unpack(base64.b64decode(packed)))
    except DatabaseError as error:
        connection.close()
        # Back to the broker, and no countdown: a worker keeps delayed tasks in its own memory.
        time.sleep(PAUSE_SECONDS)
        raise Reject(f"the control database failed: {error}", requeue=True) from None
    # Behind a backlog, park many batches and deliver them together.
    if time.monotonic() - delivery.courier.rested_since > DELIVER_SECONDS or not _backlog():
        delivery.courier.deliver(DELIVER_SECONDS)


@shared_task(name="beneficios.tend_audit", ignore_result=True)
def tend_audit() -> None:
    try:
        delivery.courier.deliver(DELIVER_SECONDS)
        delivery.give_up()
        traffic.forget_old()
        if not (_reclaim() or _backlog()):
            ledger.write_off_missing()
    except DatabaseError as error:
        logger.warning("The audit waits for the control database: %s", error)
        connection.close()
    log_remainder()


def _backlog() -> int:
    with broker.celery_app().pool.acquire(block=True) as broker_connection:
        return broker.backlog(broker_connection)


def _reclaim() -> int:
    with broker.celery_app().pool.acquire(block=True) as broker_connection:
        return broker.reclaim(broker_connection, conf.LEASE_SECONDS)
