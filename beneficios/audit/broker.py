"""The audit's own Celery queue, so that no job or application task ever delays it."""

import base64
from typing import Any

from django.utils.module_loading import import_string

from beneficios.conf import conf

QUEUE = "xolo-audit"


def celery_app() -> Any:
    return import_string(conf.CELERY_APP or "celery.current_app")


def backlog(connection: Any) -> int:
    return int(connection.default_channel.queue_declare(QUEUE).message_count)


def send(connection: Any, source_id: int, packed: bytes) -> None:
    celery_app().send_task(
        "beneficios.receive_audit",
        [source_id, base64.b64encode(packed).decode()],
        # Or Celery would copy the rows into the message's headers and its own log.
        argsrepr=f"({source_id}, ...)",
        queue=QUEUE,
        connection=connection,
        retry=False,
        ignore_result=True,
    )
