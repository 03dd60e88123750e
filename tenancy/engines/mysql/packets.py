"""Connections through PyMySQL, for what mysqlclient cannot do: read and write single packets."""

import ssl
from collections.abc import Mapping
from typing import Any

import pymysql
from pymysql.constants import CR

from tenancy.engines.mysql.connection import Server

CONNECT_SECONDS = 10


def tls_options(tls: Mapping[str, str]) -> dict[str, Any]:
    mode = tls.get("sslmode", "prefer")
    if mode == "disable":
        return {"ssl_disabled": True}
    if mode == "prefer" and "sslcert" not in tls:
        return {}
    context = ssl.create_default_context(cafile=tls.get("sslrootcert"))
    context.check_hostname = mode == "verify-full"
    if not mode.startswith("verify"):
        context.verify_mode = ssl.CERT_NONE
    if "sslcert" in tls:
        context.load_cert_chain(tls["sslcert"], tls.get("sslkey"))
    return {"ssl": context}


def connect(server: Server, read_timeout: float | None = None, **options: Any) -> Any:
    admin = server.address.admin
    try:
        connection: Any = pymysql.connect(
            **server.endpoint,
            user=admin.user,
            password=(admin.password or "").encode(),
            connect_timeout=CONNECT_SECONDS,
            # The other limit ends before the greeting, and nothing can interrupt the wait for that.
            read_timeout=CONNECT_SECONDS,
            **tls_options(server.address.tls),
            **options,
        )
    except (OSError, RuntimeError) as error:
        # A certificate that cannot be read, or a login that takes another package, as ed25519 does.
        raise pymysql.OperationalError(CR.CR_UNKNOWN_ERROR, str(error)) from error
    connection._read_timeout = read_timeout
    return connection
