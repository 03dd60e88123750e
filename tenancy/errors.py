"""Every expected failure. A message names the object, the cause and the way out."""


class XoloError(Exception):
    code = "TENANCY_ERROR"

    @property
    def message(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class InvalidInput(XoloError):
    code = "TENANCY_INVALID_INPUT"


class AlreadyRegistered(XoloError):
    code = "TENANCY_ALREADY_REGISTERED"


class WrongState(XoloError):
    code = "TENANCY_WRONG_STATE"


class TenantNotFound(XoloError):
    code = "TENANCY_TENANT_NOT_FOUND"


class ServerNotFound(XoloError):
    code = "TENANCY_DATABASE_SERVER_NOT_FOUND"


class NoServerAvailable(XoloError):
    code = "TENANCY_NO_DATABASE_SERVER_AVAILABLE"


class TenantLocked(XoloError):
    code = "TENANCY_LOCK_TIMEOUT"


class PreflightFailed(XoloError):
    code = "TENANCY_PREFLIGHT_FAILED"


class MoveFailed(XoloError):
    code = "TENANCY_TENANT_MOVE_FAILED"


class ProvisionFailed(XoloError):
    code = "TENANCY_TENANT_PROVISIONING_FAILED"


class DropFailed(XoloError):
    code = "TENANCY_DROP_FAILED"


class BatchIncomplete(XoloError):
    code = "TENANCY_BATCH_INCOMPLETE"


class Unhealthy(XoloError):
    code = "TENANCY_UNHEALTHY"


class RecoveryIncomplete(XoloError):
    code = "TENANCY_RECOVERY_INCOMPLETE"


class EngineError(XoloError):
    """A database server refused or failed. The driver's error is the `__cause__`."""

    code = "TENANCY_DATABASE_ERROR"


class VerificationFailed(XoloError):
    code = "TENANCY_VERIFICATION_FAILED"


class SchemaMismatch(XoloError):
    code = "TENANCY_SCHEMA_MISMATCH"


class MigrationsFailed(XoloError):
    code = "TENANCY_MIGRATIONS_FAILED"


class CommandFailed(XoloError):
    code = "TENANCY_COMMAND_FAILED"


class SecretUnreadable(XoloError):
    code = "TENANCY_SECRET_UNREADABLE"


class Cancelled(XoloError):
    code = "TENANCY_JOB_CANCELLED"


class LeaseLost(XoloError):
    code = "TENANCY_LEASE_LOST"


class TenantContextError(XoloError):
    """Tenant data was used outside `tenant(...)`, or inside another tenant's block."""

    code = "TENANCY_NO_TENANT_CONTEXT"


class TenantUnavailable(XoloError):
    """The tenant will be back. The message is the one meant for its users."""

    code = "TENANCY_TENANT_UNAVAILABLE"


class TenantSuspended(XoloError):
    code = "TENANCY_TENANT_SUSPENDED"


class CursorExpired(XoloError):
    code = "TENANCY_CURSOR_EXPIRED"


def describe(error: BaseException) -> str:
    """One error as the cause inside another's message."""
    if isinstance(error, XoloError):
        return error.message
    return f"{type(error).__name__}: {error}"
