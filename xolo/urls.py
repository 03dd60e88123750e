from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.views.generic import RedirectView

from beneficios import api as benefits_api
from beneficios.resolver.urls import ROUTES
from tenancy.api.urls import api_routes
from xolo import console

console.set_up()


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", "text/plain")


# xolo.wsgi calls these views directly, and xolo.worker keeps threads for them.
FROM_MEMORY = ROUTES | {"/healthz": healthz}

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/v1/", include(api_routes(*benefits_api.routes()))),
    *(path(route.removeprefix("/"), view) for route, view in FROM_MEMORY.items()),
]
