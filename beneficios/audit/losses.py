"""The log of lost rows: an ERROR at once, then at most one every few seconds for each reason."""

import logging
import math
import time
from collections import Counter

from beneficios.models import AuditLoss

QUIET_SECONDS = 10

logger = logging.getLogger("beneficios.audit")
_logged_at: dict[AuditLoss.Reason, float] = {}
_unlogged: Counter[AuditLoss.Reason] = Counter()


def log_loss(reason: AuditLoss.Reason, count: int, detail: str = "") -> None:
    _unlogged[reason] += count
    if _unlogged[reason] and time.monotonic() - _logged_at.get(reason, -math.inf) > QUIET_SECONDS:
        _logged_at[reason] = time.monotonic()
        logger.error("Lost %d audit rows: %s. %s", _unlogged.pop(reason), reason.label, detail)


def log_remainder() -> None:
    """Call now and then, so that the last losses of a burst are logged too."""
    for reason in list(_unlogged):
        log_loss(reason, 0)
