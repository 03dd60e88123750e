"""Starting a job so that a request which is sent twice starts one."""

import re
from collections.abc import Callable
from hashlib import sha256
from json import dumps

from django.db import IntegrityError, transaction
from rest_framework import exceptions
from rest_framework.request import Request

from tenancy.jobs import queue
from tenancy.models import ApiToken, IdempotencyKey, Job

HEADER = "Idempotency-Key"
KEY = r"^[!-~]{1,255}$"


class KeyReused(exceptions.APIException):
    status_code = 422
    default_code = "idempotency_key_reused"
    default_detail = f"That {HEADER} came with another request. Send a new key."


def start_once(
    request: Request, token: ApiToken, given: object, start: Callable[[], Job]
) -> tuple[Job, bool]:
    """Returns the job, and whether an earlier request started it. A refusal uses up no key."""
    if (key := request.headers.get(HEADER)) is None:
        return queue.in_background(start), False
    if not re.fullmatch(KEY, key):
        raise exceptions.ValidationError({HEADER: ["Use 1 to 255 visible ASCII characters."]})
    asked = dumps([request.method, request.path.rstrip("/"), given], sort_keys=True)
    digest = sha256(asked.encode()).hexdigest()
    with transaction.atomic():
        try:
            # First, so that a twin of this request waits here until this one has ended.
            with transaction.atomic():
                used = IdempotencyKey.objects.create(token=token, key=key, digest=digest)
        except IntegrityError:
            earlier = IdempotencyKey.objects.filter(token=token, key=key, digest=digest).first()
            if not (earlier and earlier.job):
                raise KeyReused from None
            return earlier.job, True
        used.job = job = queue.in_background(start)
        used.save(update_fields=["job"])
    return job, False
