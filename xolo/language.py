from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.utils import translation

View = Callable[[HttpRequest], HttpResponse]


def console_language(get_response: View) -> View:
    """Django's LocaleMiddleware would also translate the API, whose errors programs read."""

    def respond(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/admin/"):
            return get_response(request)
        with translation.override(translation.get_language_from_request(request)):
            return get_response(request)

    return respond
