"""The binary log is read by another driver, which must honour the server's TLS options too."""

import subprocess

import pytest

from tenancy.engines.mysql import packets
from tenancy.models import Server
from tests.support.mysql_servers import chosen_server
from tests.support.mysql_site import MysqlSite
from tests.support.scene import LiveScene


def certify(folder, name):
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}",
         "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key],
        check=True, capture_output=True,
    )  # fmt: skip
    return str(certificate), str(key)


def test_the_log_is_read_over_tls(control, mysql_two, unique, tmp_path):
    (certificate, key), (stranger, _) = certify(tmp_path, "server"), certify(tmp_path, "stranger")
    with chosen_server(0, ssl_ca=certificate, ssl_cert=certificate, ssl_key=key) as host:
        scene = LiveScene(MysqlSite("one", host), MysqlSite("two", mysql_two), unique)
        source = Server.objects.filter(name="one")
        host.sql(f"CREATE USER strict IDENTIFIED BY '{host.password}' REQUIRE SSL")
        host.sql("GRANT ALL ON *.* TO strict WITH GRANT OPTION")
        source.update(admin_user="strict")
        for mode in ("prefer", "require", "verify-ca"):
            source.update(sslmode=mode, sslrootcert=certificate if "verify" in mode else "")
            assert scene.blockers() == ""

        source.update(sslmode="verify-full", sslcert=certificate, sslkey=key)
        with pytest.MonkeyPatch.context() as patch:
            options = packets.tls_options
            patch.setattr(packets, "tls_options", lambda t: options({**t, "sslrootcert": stranger}))
            assert "certificate verify failed" in scene.blockers()

        host.sql("ALTER USER strict REQUIRE X509")
        job = scene.moved(at={"cutover": scene.later("DELETE FROM orders WHERE id = 3")})
        assert job.result["rows"]["orders"] == 2
