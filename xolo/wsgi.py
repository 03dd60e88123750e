import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xolo.settings")
console = get_wsgi_application()

from xolo.urls import FROM_MEMORY  # noqa: E402  It needs Django set up.


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """What answers from memory skips the middleware, and the signals that call a database."""
    view = FROM_MEMORY.get(environ["PATH_INFO"])
    if view is None:
        return console(environ, start_response)
    response = view(WSGIRequest(environ))
    body = response.getvalue()
    headers = [*response.items(), ("Content-Length", str(len(body)))]
    start_response(f"{response.status_code} {response.reason_phrase}", headers)
    return [body]
