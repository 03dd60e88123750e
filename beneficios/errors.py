from collections.abc import Sequence
from typing import NamedTuple

from tenancy.errors import XoloError

SHOWN = 50


class Problem(NamedTuple):
    """`where` is a record or a row of a sheet, and `field` one of its fields or columns."""

    where: str
    field: str
    message: str

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.where, self.field)))
        return f"{place}: {self.message}" if place else self.message


class InvalidConfiguration(XoloError):
    code = "BENEFITS_INVALID_CONFIGURATION"

    def __init__(self, problems: Sequence[Problem]) -> None:
        lines = [str(problem) for problem in problems[:SHOWN]]
        if len(problems) > SHOWN:
            lines.append(f"...and {len(problems) - SHOWN:,} more.")
        super().__init__("\n".join(lines))
        self.problems = problems


def unreadable(message: str) -> InvalidConfiguration:
    return InvalidConfiguration([Problem("", "", message)])


class InvalidRequest(XoloError):
    code = "BENEFITS_INVALID_REQUEST"

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field


class RequestTooLarge(InvalidRequest):
    code = "BENEFITS_REQUEST_TOO_LARGE"


class KeyRefused(XoloError):
    code = "BENEFITS_KEY_REFUSED"


class NotReady(XoloError):
    code = "BENEFITS_NOT_READY"


class RecordNotFound(XoloError):
    code = "BENEFITS_NOT_FOUND"


class RecordConflict(XoloError):
    code = "BENEFITS_CONFLICT"


class AuditUnavailable(XoloError):
    code = "BENEFITS_AUDIT_UNAVAILABLE"
