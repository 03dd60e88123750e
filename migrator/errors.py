"""The migrator's expected failures."""

from tenancy.errors import XoloError


class MigratorError(XoloError):
    code = "MIGRATOR_FAILED"


class BadProfile(MigratorError):
    code = "MIGRATOR_BAD_PROFILE"


class BadPlan(MigratorError):
    code = "MIGRATOR_BAD_PLAN"


class Refused(MigratorError):
    """The database is not in a state that allows what was asked."""

    code = "MIGRATOR_REFUSED"


class MysqlRefused(Refused):
    def __init__(self) -> None:
        super().__init__(
            "MySQL and MariaDB databases cannot be converted: they commit every change of schema "
            "at once and cannot roll it back, so a failure would leave one half converted. Move "
            "it to PostgreSQL first, with `move_tenant --rebuild`."
        )


class NotVerified(MigratorError):
    code = "MIGRATOR_VERIFICATION_FAILED"


class StoreError(MigratorError):
    """The database refused or failed. The driver's error is the `__cause__`."""

    code = "MIGRATOR_DATABASE_ERROR"


class Busy(StoreError):
    """Another transaction was in the way, so the whole of ours is worth trying again."""


class InDoubt(MigratorError):
    """The commit failed in a way that does not say whether it took effect."""

    code = "MIGRATOR_COMMIT_IN_DOUBT"


class Unparsable(MigratorError):
    """A stored document or query. The message is the reason in a diagnostic line."""
