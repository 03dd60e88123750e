from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.views.generic import RedirectView
from django.views.i18n import set_language
from drf_spectacular.views import SpectacularSwaggerView

from beneficios import api as benefits_api
from beneficios.resolver.urls import ROUTES
from migrator import api as plans_api
from tenancy.api.urls import api_routes
from xolo import console

console.set_up()
api_manual = SpectacularSwaggerView.as_view(url_name="api-description")


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", "text/plain")


# xolo.wsgi calls these views directly, and xolo.worker keeps threads for them.
FROM_MEMORY = ROUTES | {"/healthz": healthz}

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/language/", set_language, name="set_language"),
    path("admin/", admin.site.urls),
    path("api/v1/docs/", admin.site.admin_view(api_manual), name="api-manual"),
    path("api/v1/", include(api_routes(*plans_api.routes(), *benefits_api.routes()))),
    *(path(route.removeprefix("/"), view) for route, view in FROM_MEMORY.items()),
]
