"""What a kind of job has to say for itself. Other apps register theirs here too."""

from abc import ABC, abstractmethod
from typing import ClassVar, TypeVar

from tenancy.errors import XoloError
from tenancy.jobs import journal
from tenancy.jobs.run import Run
from tenancy.tenants import write_status


class JobKind(ABC):
    name: ClassVar[str]
    # Its log lines are this, and this followed by a dot and a word.
    operation: ClassVar[str]
    failure: ClassVar[type[XoloError]]
    # Errors that keep their own code, because they are raised before anything has changed.
    refusals: ClassVar[tuple[type[XoloError], ...]] = ()
    # Steps after the commit that recovery does not try again.
    left_to_the_operator: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, run: Run) -> None:
        self.run = run
        self.job = run.job

    @abstractmethod
    def perform(self) -> None:
        """Do the work, through the journal, and end with `run.commit`."""

    def resolve_doubt(self) -> bool:
        """For work that commits on a server before `run.commit` can: find out whether it did, and
        if so mark the job committed. While this returns False, nothing is rolled back."""
        return True

    def restore_tenant(self) -> None:
        """Inside a transaction under the lease, while the job still holds the tenant."""
        write_status(self.run.tenant, self.job.previous_status, self.job.previous_message)

    def discard(self) -> None:
        """The last step of a rollback."""
        journal.discard_created(self.run)

    @abstractmethod
    def complete(self) -> None:
        """After the commit, perhaps in another process. Use `run.attempt_step` for each step."""

    def has_failed(self) -> bool:
        """Whether a job that has committed must still be reported as failed."""
        return False

    @abstractmethod
    def summary(self) -> str:
        """The last line of a successful job's log."""


Kind = TypeVar("Kind", bound=type[JobKind])
KINDS: dict[str, type[JobKind]] = {}


def register(kind: Kind) -> Kind:
    KINDS[kind.name] = kind
    return kind
