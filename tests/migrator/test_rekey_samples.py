"""Databases that were not written here: the public samples, and a project that Django builds."""

import shutil
import sys

import pytest

from tests.migrator.rekeying import convert, discovered, dump, examine, revert
from tests.migrator.stores import PostgresDatabase, SqliteDatabase


def joins(db, *queries):
    found = [sorted(db.sql(query), key=repr) for query in queries]
    assert all(found)
    return found


@pytest.fixture(params=["sqlite", "postgres"])
def chinook(request, samples, tmp_path, unique):
    folder = samples / "chinook"
    if request.param == "sqlite":
        original = folder / "Chinook_Sqlite_AutoIncrementPKs.sqlite"
        return SqliteDatabase(shutil.copyfile(original, tmp_path / "chinook.sqlite"))
    db = PostgresDatabase(request.getfixturevalue("pg_one"), unique)
    script = (folder / "Chinook_PostgreSql_AutoIncrementPKs.sql").read_text()
    db.server.psql(script.partition("\\c chinook_auto_increment;")[2], unique)
    return db


def test_chinooks_customers_and_employees_from_the_command_line(chinook, migrate):
    queries = [
        "SELECT email, invoice_id FROM invoice JOIN customer USING (customer_id)",
        "SELECT c.email, e.email FROM customer c JOIN employee e ON employee_id = support_rep_id",
        "SELECT e.email, b.email FROM employee e JOIN employee b ON b.employee_id = e.reports_to",
    ]
    if chinook.engine == "sqlite":
        queries = [query.replace("_", "") for query in queries]
    before, joined, profile = dump(chinook), joins(chinook, *queries), ("--profile", "p.toml")
    found = migrate(
        chinook, "discover", "--table", "customer", "-table", "employee", "-out", "p.toml"
    )
    assert (len(found.json()["references"]), found.json()["candidates"]) == (3, [])
    assert migrate(chinook, "plan", *profile, "-out", "p.json").json()["issues"] == []
    done = migrate(chinook, "apply", *profile, "-plan", "p.json", "-writers-stopped")
    assert sorted(done.json()["changed"].values()) == [7, 8, 59, 59, 412]
    assert joins(chinook, *queries) == joined
    assert len(migrate(chinook, "export").stdout.splitlines()) == 1 + 59 + 8
    assert (
        migrate(chinook, "revert", "-plan", "p.json", "-writers-stopped").json()["applied"] is False
    )
    assert dump(chinook) == before


def test_pagilas_customers(pg_one, samples, unique):
    db = PostgresDatabase(pg_one, unique)
    for part in ("schema", "data"):
        pg_one.psql((samples / "pagila" / f"pagila-{part}.sql").read_text(), unique)
    queries = [
        "SELECT email, rental_id FROM rental JOIN customer USING (customer_id)",
        # Its last partition has no foreign key.
        "SELECT email, payment_id FROM payment JOIN customer USING (customer_id)",
        "SELECT email, name FROM customer_list JOIN customer ON customer_id = id",
    ]
    before, joined, profile = dump(db), joins(db, *queries), discovered(db, "customer")
    assert [line.split("(")[0] for line in examine(db, profile)[1].notices] == [
        "function: get_customer_balance",
        "function: inventory_held_by_customer",
        "function: rewards_report",
        "materialized view: rental_by_category: it keeps the old IDs until refreshed",
    ]
    convert(db, profile)
    assert db.value("SELECT DISTINCT pg_typeof(id)::text FROM customer_list") == "uuid"
    assert joins(db, *queries) == joined
    revert(db)
    assert dump(db) == before


SETTINGS = """
import os, environ
SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "only for this test", ["*"], "urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": environ.Env.db_url_config(os.environ["DATABASE_URL"])}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
INSTALLED_APPS = ["blog", *(f"django.contrib.{app}" for app in (
    "admin", "auth", "contenttypes", "sessions", "messages"))]
MIDDLEWARE = [f"django.contrib.{name}Middleware" for name in (
    "sessions.middleware.Session", "auth.middleware.Authentication", "messages.middleware.Message")]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True,
              "OPTIONS": {"context_processors": ["django.template.context_processors.request",
                                                 "django.contrib.auth.context_processors.auth"]}}]
MIGRATION_MODULES = {"blog": None}
AUTH_USER_MODEL = "blog.User" if os.environ["KEY"] == "uuid" else "auth.User"
"""
MODELS = """
import os, uuid
from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models

CONVERTED = os.environ["KEY"] == "uuid"
if CONVERTED:
    class User(AbstractUser):
        id = models.UUIDField(primary_key=True, default=uuid.uuid4)
        class Meta:
            db_table = "auth_user"

class Post(models.Model):
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    meta = models.JSONField()
    def __str__(self):
        return f"post by {self.author}"

class Tag(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.TextField() if CONVERTED else models.PositiveIntegerField()
    target = GenericForeignKey()
"""
URLS = """
from django.contrib import admin, auth
from django.contrib.auth.admin import UserAdmin
from django.urls import path
if not admin.site.is_registered(auth.get_user_model()):
    admin.site.register(auth.get_user_model(), UserAdmin)
urlpatterns = [path("admin/", admin.site.urls)]
"""
SCRIPT = """
import sys, django
django.setup()
from django.contrib.admin.models import LogEntry
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.test import Client
from blog.models import CONVERTED, Post, Tag

User, client = get_user_model(), Client()
PAGES = f"/admin/{User._meta.app_label}/user"

def add(name):
    form = {"username": name, "password1": "x9-long-enough", "password2": "x9-long-enough"}
    assert client.post(f"{PAGES}/add/", form).status_code == 302
    return User.objects.get(username=name)

if CONVERTED:
    ContentType.objects.filter(app_label="auth", model="user").update(app_label="blog")
else:
    call_command("migrate", verbosity=0)
    with django.db.connection.schema_editor() as editor:
        editor.create_model(Post), editor.create_model(Tag)
    User.objects.create_superuser("root", password="pw")
assert client.login(username="root", password="pw")
if not CONVERTED:
    ana, bo = add("ana"), add("bo")
    client.post("/admin/auth/group/add/", {"name": "editors"})
    ana.groups.add(Group.objects.get())
    post = Post.objects.create(author=ana, meta={"reviewer_user_id": bo.pk, "stars": 2})
    for target in (ana, post, bo):
        Tag.objects.create(target=target)

post = Post.objects.get()
print(post, post.author.groups.get(), User.objects.get(pk=post.meta["reviewer_user_id"]))
print([str(tag.target) for tag in Tag.objects.order_by("pk")], post.meta["stars"])
print([(str(e.user), str(e.get_edited_object())) for e in LogEntry.objects.order_by("pk")])
print("Added." in client.get(f"{PAGES}/{post.author.pk}/history/").text)
if CONVERTED:
    Tag.objects.create(target=add("cy"))
"""


def test_a_django_project_runs_with_a_uuid_field_afterwards(empty, migrate, tmp_path):
    def run(key):
        url = empty.dsn if empty.engine == "postgres" else f"sqlite:///{empty.dsn}"
        settings = {"DJANGO_SETTINGS_MODULE": "settings", "DATABASE_URL": url, "KEY": key}
        return migrate.spawn(sys.executable, "script.py", cwd=tmp_path, **settings).wait().stdout

    (tmp_path / "blog").mkdir()
    files = {"settings": SETTINGS, "blog/models": MODELS, "urls": URLS, "script": SCRIPT}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    shown, before = run("integer"), dump(empty)
    assert "['ana', 'post by ana', 'bo'] 2" in shown
    assert "('root', 'editors')]\nTrue" in shown

    profile = discovered(empty, "auth_user", decision="convert")
    assert sorted(f"{each.tables[0]}.{each.column}" for each in profile.candidates.values()) == [
        "blog_post.meta",
        "blog_tag.object_id",
        "django_admin_log.object_id",
    ]
    convert(empty, profile)
    revert(empty)
    assert dump(empty) == before

    convert(empty, profile)
    assert run("uuid") == shown
    revert(empty)
    tagged = "SELECT object_id, username FROM blog_tag t JOIN auth_user u ON u.id = object_id"
    assert empty.sql(f"{tagged} WHERE t.id = 4") == [(4, "cy")]
