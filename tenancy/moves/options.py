from dataclasses import dataclass

from tenancy.errors import InvalidInput

MAX_JOBS = 32
MAX_DRAIN_MS = 3_600_000
MAX_MESSAGE = 500


@dataclass(frozen=True)
class MoveOptions:
    drop_source: bool = False
    # Longer than the bus takes to reach every process.
    drain_ms: int = 2000
    # Tables copied at once. Each takes a connection on both servers.
    jobs: int = 4
    message: str = ""
    rebuild: bool = False
    # Rows that a rebuild reads and writes at a time.
    batch_size: int = 1000

    @property
    def method(self) -> str:
        return "rebuild" if self.rebuild else "clone"

    def __post_init__(self) -> None:
        if not 0 <= self.drain_ms <= MAX_DRAIN_MS:
            raise InvalidInput(f"the drain must be between 0 and {MAX_DRAIN_MS} ms.")
        if not 1 <= self.jobs <= MAX_JOBS:
            raise InvalidInput(f"between 1 and {MAX_JOBS} tables can be copied at once.")
        if self.batch_size < 1:
            raise InvalidInput("a batch must have at least one row.")
        if len(self.message) > MAX_MESSAGE:
            raise InvalidInput(f"the message can have at most {MAX_MESSAGE} characters.")
