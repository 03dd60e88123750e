"""With nothing set, everything lives in XOLO_HOME. docs/settings.md lists the variables."""

import logging
from datetime import timedelta
from pathlib import Path
from typing import Any

import platformdirs
from django.core.exceptions import ImproperlyConfigured

from beneficios.conf import Settings as Defaults
from xolo import environment as env
from xolo.logs import JSON_LOGGING

PACKAGE = Path(__file__).resolve().parent

XOLO_HOME = (
    Path(env.text("XOLO_HOME") or platformdirs.user_data_dir("xolo")).expanduser().absolute()
)
XOLO_REDIS_URL = env.text("XOLO_REDIS_URL")
XOLO_LEASE_SECONDS = env.seconds("XOLO_LEASE_SECONDS", Defaults.LEASE_SECONDS)
XOLO_SNAPSHOT_REFRESH_SECONDS = env.seconds(
    "XOLO_SNAPSHOT_REFRESH_SECONDS", Defaults.SNAPSHOT_REFRESH_SECONDS
)
XOLO_AUDIT_QUEUE_SIZE = env.count("XOLO_AUDIT_QUEUE_SIZE", Defaults.AUDIT_QUEUE_SIZE)
XOLO_AUDIT_BROKER_BATCHES = env.count("XOLO_AUDIT_BROKER_BATCHES", Defaults.AUDIT_BROKER_BATCHES)
XOLO_AUDIT_OUTAGE_SECONDS = env.seconds("XOLO_AUDIT_OUTAGE_SECONDS", Defaults.AUDIT_OUTAGE_SECONDS)
XOLO_STORAGE_AUTO_MIGRATE = env.flag("XOLO_STORAGE_AUTO_MIGRATE", True)
XOLO_ENCRYPTION_KEYS = env.words("XOLO_ENCRYPTION_KEYS")
XOLO_CELERY_APP = "xolo.celery.app"
XOLO_EMBEDDED = not env.text("XOLO_DATABASE_URL")
XOLO_TENANT_MIGRATE_COMMAND = env.text("XOLO_TENANT_MIGRATE_COMMAND")
XOLO_TENANT_SCHEMA_VERSION = env.text("XOLO_TENANT_SCHEMA_VERSION")
XOLO_HEALTH_SECONDS = env.seconds("XOLO_HEALTH_SECONDS", Defaults.HEALTH_SECONDS)
XOLO_JSON_LOGS = env.flag("XOLO_JSON_LOGS", False)
XOLO_AFTER_SWITCH_COMMAND = env.text("XOLO_AFTER_SWITCH_COMMAND")
XOLO_AFTER_SWITCH_SECONDS = env.seconds("XOLO_AFTER_SWITCH_SECONDS", Defaults.AFTER_SWITCH_SECONDS)
_tenant_apps = env.words("XOLO_TENANT_APPS")
XOLO_TENANT_APPS = [name.rpartition(".")[2] for name in _tenant_apps]

if XOLO_EMBEDDED:
    try:
        XOLO_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        _file = XOLO_HOME / "control.sqlite3"
        SECRET_KEY, XOLO_ENCRYPTION_KEY_FILE = env.embedded_keys(XOLO_HOME, _file)
    except OSError as error:
        raise ImproperlyConfigured(f"XOLO_HOME cannot be used: {error}.") from error
    _control: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(_file)}
else:
    import environ

    SECRET_KEY = env.required_secret_key()
    _control = environ.Env.db_url_config(env.text("XOLO_DATABASE_URL"))

if _control.get("ENGINE") == "django.db.backends.sqlite3":
    _control["OPTIONS"] = {
        "timeout": 20,
        "transaction_mode": "IMMEDIATE",
        # FULL, because a switch must be on disk before its source is dropped.
        "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
    }
elif _control.get("ENGINE") == "django.db.backends.postgresql":
    _control["OPTIONS"] = {"connect_timeout": 10} | _control.get("OPTIONS", {})
else:
    raise ImproperlyConfigured("XOLO_DATABASE_URL must be a postgres:// or sqlite:// URL.")
DATABASES = {"default": {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True} | _control}
DATABASE_ROUTERS = ["tenancy.routing.TenantRouter"]

DEBUG = env.flag("XOLO_DEBUG", False)
ALLOWED_HOSTS = env.words("XOLO_ALLOWED_HOSTS", "localhost 127.0.0.1 [::1]")
if env.flag("XOLO_BEHIND_TLS_PROXY", False):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS = 365 * 86_400, True
    # Joining the browsers' HSTS preload list is for the owner of the whole domain to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

INSTALLED_APPS = [
    "xolo",
    "unfold.apps.BasicAppConfig",
    # Admin pages are loaded with the URLs, so that commands start without them.
    "xolo.apps.ConsoleConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "tenancy",
    "migrator",
    "beneficios",
    *_tenant_apps,
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "xolo.language.console_language",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "xolo.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the top-level templates inside the package, where APP_DIRS finds them.
        "DIRS": [PACKAGE.parent / "templates"] if (PACKAGE.parent / "manage.py").exists() else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, and for a while, so that a stranger cannot lock an operator out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME = 5, timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False
AXES_SENSITIVE_PARAMETERS = ["username"]
AXES_CLIENT_IP_CALLABLE = "xolo.login.client_address"
AXES_LOCKOUT_CALLABLE = "xolo.login.locked_out"
LOGIN_REDIRECT_URL = "/admin/"
TIME_ZONE = "UTC"
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("es", "Español")]
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
FORMAT_MODULE_PATH = "xolo.formats"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
UNFOLD = {
    "SITE_TITLE": "Xolo",
    "SITE_HEADER": "Xolo",
    "SITE_URL": None,
    "LOGIN": {"form": "xolo.login.LoginForm"},
    "SITE_ICON": f"{STATIC_URL}xolo/icon.svg",
    "SITE_FAVICONS": [
        {"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}xolo/icon.svg"}
    ],
    "STYLES": [f"{STATIC_URL}xolo/frame.css"],
}
REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Xolo",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "DEFAULT_GENERATOR_CLASS": "tenancy.api.description.Generator",
    # Enumerations stay beside their fields, which share names such as "status".
    "POSTPROCESSING_HOOKS": [],
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Otherwise the page asks swagger.io to validate the description.
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
if XOLO_JSON_LOGS:
    LOGGING = JSON_LOGGING
    logging.captureWarnings(True)
    CELERY_WORKER_HIJACK_ROOT_LOGGER = False

if XOLO_REDIS_URL:
    # Without timeouts, a Redis that has hung blocks its callers for ever.
    CELERY_BROKER_URL = XOLO_REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = {
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "max_retries": 1,
    }
    CACHES = {
        "default": {
            "BACKEND": "django_redis.cache.RedisCache",
            "LOCATION": XOLO_REDIS_URL,
            "KEY_PREFIX": "xolo",
            "OPTIONS": {"SOCKET_TIMEOUT": 1, "SOCKET_CONNECT_TIMEOUT": 1},
        }
    }
else:
    CELERY_BROKER_URL = "folder://localhost"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(XOLO_HOME / "queues"), "polling_interval": 0.1}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
# A worker that is busy with one long job must not sit on the next.
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
_sweep_seconds = min(10, XOLO_LEASE_SECONDS / 3)
CELERY_BEAT_SCHEDULE = {
    "sweep": {"task": "tenancy.sweep", "schedule": _sweep_seconds, "options": {"expires": 60}},
    "health": {
        "task": "tenancy.check_health",
        "schedule": min(30, XOLO_HEALTH_SECONDS),
        "options": {"expires": 30},
    },
    "audit": {
        "task": "beneficios.tend_audit",
        "schedule": min(3, _sweep_seconds),
        "options": {"expires": 10, "queue": "xolo-audit"},
    },
}
