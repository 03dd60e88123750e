from dataclasses import dataclass

from tenancy.errors import InvalidInput

MAX_JOBS = 32
MAX_DRAIN_MS = 3_600_000
MAX_MESSAGE = 500
MAX_PAUSE_MS = 600_000
# Longer than the bus takes to reach every process.
COLD_DRAIN_MS = 2000
# New requests wait for all of it.
LIVE_DRAIN_MS = 100


@dataclass(frozen=True)
class MoveOptions:
    drop_source: bool = False
    # Time for requests in progress to finish. None for the method's own default.
    drain_ms: int | None = None
    # Do not wait for a database to which nobody is connected.
    drain_unless_idle: bool = False
    # Tables copied at once. Each takes a connection on both servers.
    jobs: int = 4
    message: str = ""
    rebuild: bool = False
    # Rows that a rebuild reads and writes at a time.
    batch_size: int = 1000
    live: bool = False
    max_pause_ms: int = 250
    # Wait, caught up, for the operator to cut over.
    hold: bool = False
    # The most that the source may keep of its log. Giving it waives the server's own limit.
    max_wal_mb: int | None = None

    @property
    def method(self) -> str:
        return "rebuild" if self.rebuild else "live" if self.live else "clone"

    @property
    def drain_seconds(self) -> float:
        default = LIVE_DRAIN_MS if self.live else COLD_DRAIN_MS
        return (default if self.drain_ms is None else self.drain_ms) / 1000

    def __post_init__(self) -> None:
        if self.live and self.rebuild:
            raise InvalidInput("a live move is a clone, so it cannot also be a rebuild.")
        if not self.live and (self.hold or self.max_wal_mb is not None):
            raise InvalidInput("holding and a limit on the log apply only to a live move.")
        if not 1 <= self.max_pause_ms <= MAX_PAUSE_MS:
            raise InvalidInput(f"the longest pause must be between 1 and {MAX_PAUSE_MS} ms.")
        if self.max_wal_mb is not None and self.max_wal_mb < 1:
            raise InvalidInput("the limit on the source's log must be at least 1 MB.")
        if not 0 <= (self.drain_ms or 0) <= MAX_DRAIN_MS:
            raise InvalidInput(f"the drain must be between 0 and {MAX_DRAIN_MS} ms.")
        if not 1 <= self.jobs <= MAX_JOBS:
            raise InvalidInput(f"between 1 and {MAX_JOBS} tables can be copied at once.")
        if self.batch_size < 1:
            raise InvalidInput("a batch must have at least one row.")
        if len(self.message) > MAX_MESSAGE:
            raise InvalidInput(f"the message can have at most {MAX_MESSAGE} characters.")
