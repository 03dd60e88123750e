"""Emptying a server: an ordinary move for each of its tenants, a few at a time."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace

from django.db import transaction
from django.db.models import QuerySet

from tenancy.errors import InvalidInput, NoServerAvailable, ServerNotFound, WrongState
from tenancy.fleet import batches
from tenancy.fleet.batches import BatchKind, Item, NotYet
from tenancy.fleet.placement import Plan, make_plan, measure_unknown
from tenancy.models import Batch, BatchItem, Job, Server
from tenancy.moves import after_switch
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.servers import get_server, lock_servers, unfinished_drain

COLD_LIMIT = 4
# Live moves would lengthen each other's pauses, and a server has few replication workers.
LIVE_LIMIT = 1
# Under this, opening more sessions costs more than they save.
SMALL_BYTES = 32 * 1024 * 1024


def preview(server: Server, to: Server | None, options: MoveOptions) -> Plan:
    check_options(server, options)
    return make_plan(server, to, measure_unknown(server))


def check_options(server: Server, options: MoveOptions) -> None:
    if options.rebuild or options.hold:
        raise InvalidInput("a drain neither rebuilds nor holds. Use `move_tenant` for those.")
    if options.live and server.engine not in (Server.Engines.POSTGRES, Server.Engines.MYSQL):
        raise InvalidInput(f'server "{server}" has no live moves. Drain it without --live.')


def choose_limit(limit: int | None, options: MoveOptions) -> int:
    default = LIVE_LIMIT if options.live else COLD_LIMIT
    return batches.check_limit(default if limit is None else limit)


def start(
    server: Server, to: Server | None, options: MoveOptions, limit: int | None, actor: str = ""
) -> tuple[Batch, Plan]:
    """An unfinished drain goes on, with these options. Pass the batch to `work` afterwards."""
    check_options(server, options)
    limit, measured = choose_limit(limit, options), measure_unknown(server)
    with transaction.atomic():
        # Whoever takes a slot there either is in the plan or finds the server closed.
        lock_servers(server)
        if earlier := unfinished_drain(server):
            kind = batches.lock(earlier.pk)
            batches.catch_up(kind)
        else:
            kind = Drain(Batch(kind=Drain.name, server=server))
        assert isinstance(kind, Drain)
        batch = kind.batch
        batch.limit, batch.actor = limit, actor
        batch.options = {"to": to and to.name, "move": asdict(options)}
        batch.save()
        batches.set_state(batch, Batch.State.RUNNING)
        plan = kind.plan_the_rest(measured)
        if plan.placements and not plan.shares:
            raise NoServerAvailable(f"nothing was changed: {plan.unplaced[0].problem}")
        message = f'Draining server "{server}" in {batch}: {len(plan.placements):,} tenants.'
        batches.log(batch, "start", message, actor)
    return batch, plan


def reopen(server: Server, actor: str = "") -> None:
    with transaction.atomic():
        lock_servers(server)
        if batch := unfinished_drain(server):
            raise WrongState(
                f'server "{server}" is being drained. Run `batches cancel {batch.pk}` first.'
            )
        if batch := server.drains.filter(closes_server=True).first():
            server.drains.update(closes_server=False)
            batches.log(batch, "reopen", f'Server "{server}" takes new tenants again.', actor)


def moves_by_server() -> Counter[int]:
    """Other drains' and single moves count too."""
    moving = Job.objects.filter(kind="move", state=Job.State.RUNNING)
    return Counter(server for ends in moving.values_list("source", "target") for server in ends)


@batches.register
class Drain(BatchKind):
    name = Batch.Kind.DRAIN
    attempts = 3

    @property
    def server(self) -> Server:
        if not self.batch.server:
            raise ServerNotFound(f"the server of {self.batch} is no longer registered.")
        return self.batch.server

    def plan_the_rest(self, measured: Mapping[str, int]) -> Plan:
        batch, to = self.batch, self.batch.options["to"]
        leaving = batch.items.filter(state=Item.RUNNING, tenant__isnull=False)
        plan = make_plan(
            self.server,
            get_server(to) if to else None,
            measured,
            list(leaving.values_list("tenant", flat=True)),
        )
        batch.items.filter(state__in=[Item.WAITING, Item.FAILED]).delete()
        items = (
            BatchItem(
                tenant_id=each.tenant_id,
                tenant_slug=each.slug,
                target=each.target,
                size=each.size,
                state=Item.WAITING if each.target else Item.FAILED,
                note=each.problem and str(NoServerAvailable(each.problem)),
            )
            for each in plan.placements
        )
        batches.add_items(batch, items)
        batch.closes_server = True
        batch.save(update_fields=["closes_server"])
        return plan

    def permissions(self) -> list[str]:
        drops = self.batch.options["move"]["drop_source"]
        return ["tenancy.move_tenant", *["tenancy.drop_tenant"] * drops]

    def lock_for_resuming(self) -> BatchKind:
        # The server before the batch, as in `start`.
        lock_servers(self.server)
        if (other := unfinished_drain(self.server)) and other != self.batch:
            raise WrongState(f'{other} has since taken over server "{self.server}". Resume that.')
        return super().lock_for_resuming()

    def retry(self) -> None:
        planned = self.batch.items.values_list("tenant__database", "size")
        self.plan_the_rest({database: size for database, size in planned if size})

    def startable(self, waiting: QuerySet[BatchItem]) -> QuerySet[BatchItem]:
        full = [pk for pk, moves in moves_by_server().items() if moves >= self.batch.limit]
        return waiting.none() if self.batch.server_id in full else waiting.exclude(target__in=full)

    def reason_to_skip(self, item: BatchItem) -> str:
        if item.tenant and item.tenant.server_id != self.batch.server_id:
            return "It is no longer on the server."
        return super().reason_to_skip(item)

    def request(self, item: BatchItem) -> Job:
        if not item.target:
            raise ServerNotFound("its target is no longer registered. Resume, to plan again.")
        options = MoveOptions(**self.batch.options["move"])
        if item.size is not None and item.size < SMALL_BYTES:
            options = replace(options, jobs=1)
        if options.drain_ms is None:
            options = replace(options, drain_unless_idle=True)
        job = request_move(item.tenant_slug, item.target, options, self.batch.actor)
        # Now under the tenant's lock and the target's, for which others may have raced.
        if job.source_id != self.batch.server_id:
            raise NotYet
        if moves_by_server()[item.target.pk] >= self.batch.limit:
            raise NotYet
        return job

    def reason_to_pause(self, ended: Job) -> str:
        if after_switch.STEP not in ended.problems:
            return ""
        return (
            f'XOLO_AFTER_SWITCH_COMMAND failed for tenant "{ended.tenant_slug}", which has moved '
            "and is in maintenance. Mend the command, do its work for each such tenant and "
            "activate it, then resume."
        )
