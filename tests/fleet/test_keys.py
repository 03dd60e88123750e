import os
import secrets
import stat

import pytest
from cryptography.fernet import Fernet

from tenancy import encryption, rotation
from tenancy.errors import InvalidInput, SecretUnreadable
from tenancy.models import LogEntry, Server, Tenant


def new_key():
    return Fernet.generate_key().decode()


def passwords():
    return [
        *(server.address().admin.password for server in Server.objects.all()),
        *(tenant.login.password for tenant in Tenant.objects.all()),
    ]


def stored():
    return [secret.stored for secret in rotation.stored_secrets()]


@pytest.fixture
def old_key(control, settings):
    settings.XOLO_ENCRYPTION_KEY_FILE, settings.XOLO_ENCRYPTION_KEYS = None, [key := new_key()]
    Server.objects.create(name="pg", encrypted_password=encryption.encrypt("admin's"))
    for slug, password in (("a", "ñ one"), ("b", "two"), ("c", None)):
        Tenant.objects.create(slug=slug, encrypted_password=encryption.encrypt(password))
    return key


def test_after_a_rotation_the_old_key_can_go(old_key, settings):
    settings.XOLO_ENCRYPTION_KEYS = [new_key(), old_key]
    assert (rotation.rotate(), rotation.rotate()) == (3, 0)
    settings.XOLO_ENCRYPTION_KEYS.pop()
    assert passwords() == ["admin's", "ñ one", "two", None]
    with pytest.raises(InvalidInput, match="on every host"):
        rotation.rotate(new_key=True)


def test_a_password_that_changes_during_a_rotation_is_kept_and_rotated(
    old_key, settings, monkeypatch
):
    settings.XOLO_ENCRYPTION_KEYS = [new_key(), old_key]
    read = rotation.not_on_newest_key

    def read_then_change():
        outdated = read()
        monkeypatch.undo()
        # By a process that still has the old key first.
        changed = Fernet(old_key).encrypt(b"changed").decode()
        Tenant.objects.filter(slug="b").update(encrypted_password=changed)
        return outdated

    monkeypatch.setattr(rotation, "not_on_newest_key", read_then_change)
    rotation.rotate()
    settings.XOLO_ENCRYPTION_KEYS.pop()
    assert passwords()[2] == "changed"


@pytest.mark.parametrize("content", [None, "", "not a key", "wrong"])
def test_a_missing_or_wrong_key_is_an_error_and_is_not_replaced(
    old_key, settings, tmp_path, content
):
    settings.XOLO_ENCRYPTION_KEY_FILE = file = tmp_path / "encryption.keys"
    if content is not None:
        file.write_text(content := new_key() if content == "wrong" else content)
    before = stored()
    with pytest.raises(SecretUnreadable, match=r"encryption\.keys.*(Restore|back)"):
        rotation.rotate(new_key=True)
    assert stored() == before
    assert (file.read_text() if file.exists() else None) == content


def test_a_new_key_goes_through_a_link_and_keeps_the_files_owner(old_key, settings, tmp_path):
    (real := tmp_path / "backed-up").write_text(old_key)
    real.chmod(0o640)
    os.chown(real, owner := os.geteuid() or 65534, -1)
    settings.XOLO_ENCRYPTION_KEY_FILE = link = tmp_path / "encryption.keys"
    link.symlink_to(real)
    assert rotation.rotate(new_key=True) == 3
    assert (link.is_symlink(), real.read_text().split()[1:]) == (True, [old_key])
    assert (real.stat().st_uid, stat.S_IMODE(real.stat().st_mode)) == (owner, 0o640)


def test_a_running_process_follows_a_new_key(postgres, xolo, settings):
    file, before = settings.XOLO_ENCRYPTION_KEY_FILE, passwords()
    old = encryption.keys()
    rotating = xolo.start("rotate_keys", "--new-key", "--json")
    while rotating.popen.poll() is None:
        assert passwords() == before
    assert rotating.wait().json() == {"rotated": 3, "older_keys": len(old)}
    assert encryption.keys()[1:] == old
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert rotation.not_on_newest_key() == []
    assert LogEntry.objects.get(operation="keys.rotate").actor.startswith("cli:")
    postgres.moved()


@pytest.mark.slow
def test_the_deployment_check_is_clean_in_production_and_names_a_wrong_key(
    xolo, pg_one, redis_server, unique
):
    pg_one.sql(f"CREATE DATABASE {unique}")
    xolo.environment |= {
        "XOLO_DATABASE_URL": pg_one.url(f"postgres:{pg_one.password}", unique),
        "XOLO_REDIS_URL": redis_server.url,
        "XOLO_SECRET_KEY": secrets.token_urlsafe(50),
        "XOLO_ENCRYPTION_KEYS": new_key(),
        "XOLO_BEHIND_TLS_PROXY": "true",
    }
    xolo("migrate")
    xolo("servers", "add", "pg", "--url", pg_one.url(), "--password-env", "P", P=pg_one.password)
    check = ("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues" in xolo(*check).stdout
    wrong = xolo(*check, status=1, XOLO_ENCRYPTION_KEYS=new_key())
    assert 'password of server "pg"' in wrong.stderr
