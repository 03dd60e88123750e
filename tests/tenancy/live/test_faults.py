"""However a live move ends, no write is lost and nothing of its replication is left."""

import signal

import pytest

from tenancy.models import Job
from tests.support.marks import slow_for
from tests.support.processes import faulty, stopped_at
from tests.support.scene import recover_now

# "paused" is with the source fenced, and the copy complete.
BEFORE_THE_SWITCH = [
    "journal-replication", "create", "rows", "verify", "replicate", "cutover", "journal-fence",
    "paused",
]  # fmt: skip
AFTER_THE_SWITCH = [
    "switched",
    "activate",
    "prove",
    "detach_source",
    "detach_target",
    "drop_source",
]
ON_POSTGRES_ONLY = {"journal-replication", "detach_source", "detach_target"}
NEARLY_REPEATED = {"create", "verify", "cutover", "activate", "detach_target"}


@pytest.mark.parametrize("point", slow_for(NEARLY_REPEATED, BEFORE_THE_SWITCH + AFTER_THE_SWITCH))
def test_a_killed_mover_is_recovered(live, bank, xolo, point):
    if point in ON_POSTGRES_ONLY and live.source.server.engine != "postgres":
        pytest.skip("only the mover replicates, so there is no such step")
    with bank:
        faulty(xolo, "SIGKILL", point, *live.command, "--drop-source").wait(-signal.SIGKILL)
        [job] = recover_now()
        bank.await_writes()
    bank.audit()
    live.assert_lives_on(live.target if point in AFTER_THE_SWITCH else live.source)
    # Without its proof, the source is kept.
    assert job.result["source_dropped"] == (point in AFTER_THE_SWITCH[3:])


def test_a_mover_that_stalls_in_the_pause_cannot_switch_later(live, bank, xolo):
    with bank:
        mover = stopped_at(xolo, "paused", *live.command)
        recover_now()
        bank.await_writes()
        mover.signal(signal.SIGCONT)
        mover.wait(1)
    bank.audit()
    live.assert_lives_on(live.source)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_server_that_restarts_while_replicating_ends_the_move(live, side):
    host = getattr(live, side).host
    job = live.move(at={"cutover": host.crash})
    assert (job.state, job.settled) == ("failed", False)
    if side == "target":
        # The source is clean already: it must not keep its log for a server that is down.
        assert live.source.replication_leftovers(live.database) == []
    host.start()
    recover_now()
    assert Job.objects.get().settled
    live.assert_lives_on(live.source)
