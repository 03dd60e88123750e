import pytest
from cryptography.fernet import Fernet

from tenancy import servers
from tenancy.encryption import keys
from tenancy.errors import (
    AlreadyRegistered,
    EngineError,
    InvalidInput,
    SecretUnreadable,
    WrongState,
)
from tenancy.models import Server, Tenant


def test_a_server_is_added_tested_listed_updated_and_removed(xolo, pg_one):
    add = ("servers", "add", "pg", "--url", pg_one.url(), "--password-env", "SECRET")
    assert "password authentication failed" in xolo(*add, SECRET="wrong", status=1).stderr
    xolo(*add, "--max-tenants", "3", SECRET=pg_one.password)
    assert pg_one.password not in repr(list(Server.objects.values()))
    xolo("servers", "update", "pg", "--max-tenants", "4")
    assert "max_tenants" in xolo("servers", "update", "pg", "--max-tenants", "-1", status=1).stderr
    [listed] = xolo("servers", "list", "--json").json()
    assert (listed["name"], listed["tenants"], listed["max_tenants"]) == ("pg", 0, 4)
    assert "PostgreSQL" in xolo("servers", "test", "pg").stdout
    xolo("servers", "remove", "pg")
    assert not Server.objects.exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgres://admin:hunter2@127.0.0.1/postgres",
        "postgres://admin@127.0.0.1/postgres?password=hunter2",
        "postgres://admin:hunter2/@127.0.0.1/postgres",
        "postgres://admin@127.0.0.1/postgres?sslmode=sometimes",
        "postgres://127.0.0.1/postgres",
        "sqlite:///relative",
        "oracle://admin@127.0.0.1",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(control, url):
    with pytest.raises(InvalidInput) as refusal:
        servers.add_server("pg", url)
    assert "hunter2" not in str(refusal.value)


def test_a_server_on_another_machine_needs_tls_by_default():
    server = servers.from_url("pg", "postgres://admin@127.example.com")
    servers.complete_address(server)
    assert server.sslmode == "require"


def test_one_server_cannot_be_registered_under_two_addresses(sites, tmp_path):
    one = sites[0]
    if one.server.engine == "sqlite":
        (tmp_path / "alias").symlink_to(one.folder)
        url, password = f"sqlite:///{tmp_path / 'alias'}", None
    else:
        url, password = one.server.url.replace("127.0.0.1", "localhost"), one.host.password
    with pytest.raises(AlreadyRegistered, match='same server as "one"'):
        servers.add_server("alias", url, password)


def test_a_server_whose_address_comes_to_lead_to_the_source_is_no_target(scene):
    same = Server.objects.values("port", "path", "encrypted_password").get(name="one")
    Server.objects.filter(name="two").update(**same)
    assert "one server under two addresses" in scene.move(drop_source=True).error
    scene.assert_lives_on(scene.source)


def test_a_server_with_tenants_or_kept_copies_cannot_be_removed(sqlite):
    with pytest.raises(WrongState, match="has tenants"):
        servers.remove_server(sqlite.source.server)
    sqlite.moved()
    with pytest.raises(WrongState, match="kept copies"):
        servers.remove_server(sqlite.source.server)


def test_a_new_key_in_front_still_opens_passwords_and_a_wrong_one_says_so(postgres_sites, settings):
    server, new = postgres_sites[0].server, Fernet.generate_key().decode()
    settings.XOLO_ENCRYPTION_KEYS = [new, *keys()]
    settings.XOLO_ENCRYPTION_KEY_FILE = None
    servers.check_connection(server)
    settings.XOLO_ENCRYPTION_KEYS = [new]
    with pytest.raises(SecretUnreadable, match='server "one"'):
        servers.check_connection(server)


def test_a_folder_that_is_gone_fails_the_connection_test(sqlite_sites):
    sqlite_sites[0].folder.rmdir()
    with pytest.raises(EngineError, match="does not exist"):
        servers.check_connection(sqlite_sites[0].server)


def test_racing_commands_never_overfill_a_server(sqlite_sites, xolo):
    Server.objects.update(max_tenants=1)
    racers = [xolo.start("tenants", "create", f"t{n}") for n in range(5)]
    assert sorted(racer.popen.wait() for racer in racers) == [0, 0, 1, 1, 1]
    assert sorted(Tenant.objects.values_list("server__name", flat=True)) == ["one", "two"]
