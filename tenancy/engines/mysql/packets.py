"""Connections through PyMySQL, for what mysqlclient cannot do: read and write single packets."""

import ssl
from collections.abc import Mapping
from typing import Any

import pymysql

from tenancy.engines.mysql.connection import Server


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


def connect(server: Server, **options: Any) -> Any:
    admin = server.address.admin
    return pymysql.connect(
        **server.endpoint,
        user=admin.user,
        password=(admin.password or "").encode(),
        connect_timeout=10,
        **tls_options(server.address.tls),
        **options,
    )
