"""The contract for a clone whose source keeps serving until the last moment."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from tenancy.engines.base import Artifact, Clone, CloneRequest, Engine, Findings, Observer
from tenancy.engines.verification import Checksum, some
from tenancy.errors import EngineError, VerificationFailed, XoloError

# What a cutover takes when it has no rows to copy.
BARE_CUTOVER_MS = 60
# How long a statement of the application's may wait for one of the mover's locks.
GIVE_WAY_SECONDS = 1

Outcome = Literal["match", "mismatch", "inconclusive"]


@dataclass(frozen=True)
class LiveLimits:
    max_pause_ms: int
    # How much of its log the source may keep for the move, where the operator has said.
    max_wal_mb: int | None = None


class Verdict(NamedTuple):
    """One table, in the two snapshots of the cutover."""

    rows: int
    outcome: Outcome


class CutoverMissed(XoloError):
    """The source is open again and replication goes on. The message says what was in the way."""

    code = "TENANCY_CUTOVER_MISSED"


def schema_changed(database: str) -> VerificationFailed:
    return VerificationFailed(
        f'the schema, grants or accounts of database "{database}" changed during the move, and '
        "replication does not carry that. Move it again once its migrations have finished."
    )


def gave_way(waiter: str, server: str) -> EngineError:
    return EngineError(
        f'{waiter} on server "{server}" needed a table to itself, as DDL and TRUNCATE do, while '
        "the copy was reading it. The move gave way. Start it again once that has finished."
    )


def judge(source: Checksum, target: Checksum | None, was_altered: Callable[[], bool]) -> Verdict:
    """`target` is None where it could not be read. TRUNCATE and DDL ignore a snapshot."""
    if source == target:
        return Verdict(source.rows, "match")
    return Verdict(source.rows, "inconclusive" if target is None or was_altered() else "mismatch")


def report_pause(
    late: Collection[str], milliseconds: float, limits: LiveLimits, findings: Findings
) -> None:
    """`late` names what replication cannot carry, each with its reason."""
    if limits.max_pause_ms < BARE_CUTOVER_MS:
        findings.notes.append(
            f"A cutover needs about {BARE_CUTOVER_MS} ms, so none is likely to fit in "
            f"--max-pause-ms ({limits.max_pause_ms}). Each attempt still interrupts clients."
        )
    if not late:
        return
    cost = f"copying {some(late)} under the fence adds about {milliseconds:,.0f} ms to the pause"
    if BARE_CUTOVER_MS + milliseconds > limits.max_pause_ms:
        findings.block(
            f"{cost}, which would then pass --max-pause-ms ({limits.max_pause_ms}). Give those "
            "tables a primary key and ordinary storage, raise the limit, or move without --live."
        )
    else:
        findings.notes.append(f"{cost[0].upper()}{cost[1:]}.")


class LiveClone(Clone):
    """`read_source` takes a snapshot in place of a fence, and `verify` compares with that.

    These methods follow `publish`, in this order. At any point it raises, with the source still
    serving, if the schema changes or the application has to wait for it. Whatever it sets up that
    would outlive it is journalled as "replication", under the database's name.
    """

    # How much of its log the source is keeping for this move, where that is known.
    retained_bytes: int | None = None
    # On `time.monotonic`.
    snapshot_taken: float

    @abstractmethod
    def replicate(self) -> None:
        """Start applying whatever the source has committed since the snapshot."""

    @abstractmethod
    def pass_marker(self, waiting: Callable[[], None]) -> None:
        """Write a marker on the source and return once the target has it. `waiting` is called
        on the job's own thread meanwhile, and raises to stop."""

    @abstractmethod
    def prepare_cutover(self) -> None:
        """Everything that need not be done inside the pause, such as journalling the fence."""

    @abstractmethod
    def cut_over(self, deadline: float) -> None:
        """Fence the source, make the copy equal and durable, and take a snapshot of each.

        Raises `CutoverMissed` soon after the deadline, which is on `time.monotonic`. The next
        attempt starts at `pass_marker`.
        """

    @abstractmethod
    def prove(self) -> dict[str, Verdict]:
        """After the switch: compare the two snapshots, without holding the application up."""


class LiveEngine(Engine):
    @abstractmethod
    def check_live(
        self, target: Self, database: str, limits: LiveLimits, findings: Findings
    ) -> None:
        """What a live move needs beyond `preflight`."""

    @abstractmethod
    def live_clone(
        self, target: Self, request: CloneRequest, limits: LiveLimits, observer: Observer
    ) -> LiveClone: ...

    def stop_replication(self, replicated: Artifact) -> None:
        """Remove what was journalled as "replication", whatever state the other server is in."""
