"""The audit's own Celery queue, so that no job or application task ever delays it."""

import base64
import json
import time
from typing import Any

from django.utils.module_loading import import_string

from beneficios.conf import conf

QUEUE = "xolo-audit"
TASK = "beneficios.receive_audit"


def celery_app() -> Any:
    return import_string(conf.CELERY_APP or "celery.current_app")


def backlog(connection: Any) -> int:
    return int(connection.default_channel.queue_declare(QUEUE).message_count)


def reclaim(connection: Any, held_seconds: float) -> int:
    """Queue again the batches that a dead consumer holds. Returns how many any consumer held.

    Redis itself would wait an hour, and that setting is shared with applications' long tasks.
    A batch that a slow consumer still has then arrives twice, which does no harm.
    """
    if connection.transport.driver_type != "redis":
        return 0
    channel, batches = connection.default_channel, 0
    with channel.conn_or_acquire() as client:
        for tag, taken_at in client.zrange(channel.unacked_index_key, 0, -1, withscores=True):
            held = client.hget(channel.unacked_key, tag)
            if held and json.loads(held)[0]["headers"].get("task") == TASK:
                batches += 1
                if time.time() - taken_at > held_seconds:
                    channel.qos.restore_by_tag(tag, client)
    return batches


def send(connection: Any, source_id: int, packed: bytes) -> None:
    celery_app().send_task(
        TASK,
        [source_id, base64.b64encode(packed).decode()],
        # Or Celery would copy the rows into the message's headers and its own log.
        argsrepr=f"({source_id}, ...)",
        queue=QUEUE,
        connection=connection,
        retry=False,
        ignore_result=True,
    )
