from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from beneficios.resolver import monitoring, views

_resolve = views.Resolve.as_view()

# By exact path. None of them needs a middleware or a database.
ROUTES: dict[str, Callable[[HttpRequest], HttpResponseBase]] = {
    "/resolver": _resolve,
    "/resolver/": _resolve,
    "/resolver/requirements": views.Requirements.as_view(),
    "/readyz": monitoring.readyz,
    "/metrics": monitoring.metrics,
}
