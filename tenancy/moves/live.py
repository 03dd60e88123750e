"""The steps that a live move adds to a clone: catching up, the pause, and the proof after it."""

import time
from collections import Counter
from typing import Any

from django.db import transaction

from tenancy import bus
from tenancy.engines.live import CutoverMissed, LiveClone
from tenancy.engines.verification import some
from tenancy.errors import VerificationFailed, WrongState, XoloError, describe
from tenancy.jobs.run import Run
from tenancy.models import Job, LogEntry, Tenant
from tenancy.moves.options import MoveOptions

ATTEMPTS = 10
BETWEEN_ATTEMPTS_SECONDS = 0.5
HOLD_SECONDS = 0.5
SAVE_LAG_SECONDS = 0.5
# Of the pause, this much is left for the switch itself.
SWITCH_SECONDS = 0.03
# After this many markers without a new lowest lag, waiting longer will not help.
MARKERS_WITHOUT_GAIN = 20
NO_PROOF = {"outcome": "inconclusive", "mismatch": [], "inconclusive": []}


def set_cutover(job: Job, stage: str) -> None:
    """Call inside a transaction under the lease."""
    Tenant.objects.filter(held_by=job).update(cutover=stage)


def request_cutover(job: Job, actor: str = "") -> None:
    with transaction.atomic():
        job.refresh_from_db()
        if not job.is_holding:
            raise WrongState(
                f"{job} is not holding. Only a live move that was started with --hold, and has "
                "caught up, waits for a cutover."
            )
        Job.objects.filter(pk=job.pk).update(cutover_requested=True)
        job.log.create(
            tenant_slug=job.tenant_slug,
            actor=actor,
            operation="job.cutover",
            message=f"Asked {job} to cut over.",
        )


def is_proven(job: Job) -> bool:
    return bool(job.result["proof"]["outcome"] == "match")


def describe_proof(proof: dict[str, Any]) -> str:
    if proof["outcome"] == "match":
        return "Both sides were equal at the switch."
    if proof["outcome"] == "mismatch":
        return f"At the switch the copy DIFFERED from the source in {some(proof['mismatch'])}."
    if proof["inconclusive"]:
        return (
            f"The proof is inconclusive for {some(proof['inconclusive'])}, which the application "
            "truncated or altered before it could be read. Every other table was equal."
        )
    return "The proof was interrupted, so it is inconclusive."


class Cutover:
    def __init__(self, run: Run, clone: LiveClone, options: MoveOptions) -> None:
        self.run, self.job, self.clone, self.options = run, run.job, clone, options
        self._lag_saved = 0.0
        # The target has everything that was written before this moment.
        self._complete_until = clone.snapshot_taken

    def reach(self) -> None:
        """Returns with the source fenced and the copy equal to it. The switch must follow."""
        self.run.step("replicate", "Replicating what has been written since the snapshot.")
        self.clone.replicate()
        while True:
            self.catch_up()
            if self.options.hold:
                self.hold()
            self.run.step("cutover", "Pausing writes until the target has the last of them.")
            try:
                return self.attempt_repeatedly()
            except CutoverMissed as missed:
                if not self.options.hold:
                    raise
                self.run.warn(f"Holding again: {missed.message}")
                self.announce("", cutover_requested=False)

    def hold(self) -> None:
        command = f"jobs cutover {self.job.pk}"
        self.run.step("hold", f"Caught up. Cut over from the job's page, or with `{command}`.")
        while not Job.objects.filter(pk=self.job.pk, cutover_requested=True).exists():
            self.run.sleep(HOLD_SECONDS)
            self.measure_lag()

    def measure_lag(self) -> float:
        sent = time.monotonic()

        def waiting() -> None:
            if time.monotonic() - sent > SAVE_LAG_SECONDS:
                self.report_lag()
            self.run.stop_if_cancelled()

        self.clone.pass_marker(waiting)
        self._complete_until, lag = sent, time.monotonic() - sent
        self.report_lag()
        self.run.stop_if_cancelled()
        return lag

    def report_lag(self) -> None:
        now = time.monotonic()
        if now - self._lag_saved > SAVE_LAG_SECONDS:
            self._lag_saved = now
            self.job.result["lag_ms"] = round((now - self._complete_until) * 1000)
            self.job.result["retained_bytes"] = self.clone.retained_bytes
            self.run.lease.update(result=self.job.result)

    def catch_up(self) -> None:
        lowest, without_gain = float("inf"), 0
        while without_gain < MARKERS_WITHOUT_GAIN:
            lag = self.measure_lag()
            if lag * 1000 < self.options.max_pause_ms / 4:
                return
            lowest, without_gain = (lag, 0) if lag < lowest else (lowest, without_gain + 1)

    def announce(self, stage: str, **changes: Any) -> None:
        with self.run.lease.transaction(**changes):
            set_cutover(self.job, stage)
            bus.publish(bus.TENANT_CHANGED, self.job.tenant_slug, status=self.job.previous_status)

    def attempt_repeatedly(self) -> None:
        # From here on no process trusts its cache, so each one sees the pause the moment it begins.
        self.announce(Tenant.Cutover.NEAR)
        self.run.sleep(bus.longest_delay())
        for attempt in range(1, ATTEMPTS + 1):
            self.job.result["attempts"] = attempt
            self.catch_up()
            self.clone.prepare_cutover()
            try:
                return self.attempt()
            except CutoverMissed as missed:
                cause = missed.message
            with self.run.lease.transaction(result=self.job.result):
                set_cutover(self.job, Tenant.Cutover.NEAR)
            self.run.warn(f"Attempt {attempt} of {ATTEMPTS} was abandoned: {cause}")
            if attempt < ATTEMPTS:
                self.run.sleep(BETWEEN_ATTEMPTS_SECONDS)
        raise CutoverMissed(
            f"none of {ATTEMPTS} cutovers fitted in {self.options.max_pause_ms} ms. The last time, "
            f"{cause} Raise --max-pause-ms, or choose a quieter moment."
        )

    def attempt(self) -> None:
        with self.run.lease.transaction():
            set_cutover(self.job, Tenant.Cutover.PAUSED)
        self.run.sleep(self.options.drain_seconds)
        self.job.result["paused_at"] = time.time()
        self.clone.cut_over(time.monotonic() + self.options.max_pause_ms / 1000 - SWITCH_SECONDS)

    def prove(self) -> None:
        run, result = self.run, self.job.result
        run.step("prove", "Comparing the two sides as they were during the pause.")
        try:
            with run.cancellable():
                verdicts = self.clone.prove()
        except XoloError as error:
            run.warn(f"The proof stopped: {describe(error)}")
            return
        outcomes = Counter(verdict.outcome for verdict in verdicts.values())
        result["rows"] = {name: verdicts[name].rows for name in result["rows"]}
        result["proof"] = proof = {
            "outcome": next((o for o in ("mismatch", "inconclusive") if outcomes[o]), "match"),
            **{
                outcome: sorted(name for name, each in verdicts.items() if each.outcome == outcome)
                for outcome in ("mismatch", "inconclusive")
            },
        }
        level, failure = LogEntry.Level.INFO, {}
        if outcomes["mismatch"]:
            level = LogEntry.Level.ERROR
            failure = {
                "error_code": VerificationFailed.code,
                "error": f"{describe_proof(proof)} The tenant is open on the target, and the "
                "source is kept, fenced. Compare those tables before you drop it.",
            }
        elif outcomes["inconclusive"]:
            level = LogEntry.Level.WARNING
        line = run.line(describe_proof(proof), "proof", level, proof=proof)
        run.log(line, result=result, **failure)
