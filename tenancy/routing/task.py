"""Kept apart from the package's other names, so that only Celery's users import Celery."""

from typing import TYPE_CHECKING, Any, NoReturn

from celery import Task
from celery.exceptions import Retry
from django.db import Error as DatabaseError

from tenancy.conf import conf
from tenancy.errors import TenantContextError, TenantUnavailable
from tenancy.routing.context import admit, is_outdated, route_of, use_route

if TYPE_CHECKING:
    Base = Task[Any, Any]
else:
    Base = Task


class TenantTask(Base):
    """Runs inside the tenant named by its first argument or `tenant=`. Waits out maintenance."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        slug = kwargs.get("tenant", args[0] if args else None)
        if not isinstance(slug, str):
            raise TenantContextError(
                f"task {self.name} takes the tenant's slug as its first argument."
            )
        try:
            route = admit(route_of(slug))
        except TenantUnavailable as reason:
            self._wait(reason)
        try:
            with use_route(route):
                # Not super().__call__, which would replace the worker's request with a blank one.
                return self.run(*args, **kwargs)
        except DatabaseError as error:
            # Part of the task may have happened. acks_late is how a task says that it may repeat.
            if self.acks_late and is_outdated(route, error):
                self._wait(error)
            raise

    def _wait(self, reason: Exception) -> NoReturn:
        """Like `retry`, but it uses up none of the task's own retries and has no limit."""
        if self.request.called_directly or self.request.is_eager:
            raise reason
        again = self.signature_from_request(
            countdown=conf.RETRY_AFTER_SECONDS, retries=self.request.retries
        )
        again.apply_async()
        raise Retry("Waiting for the tenant", reason)
