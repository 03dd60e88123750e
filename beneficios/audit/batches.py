"""Audit rows as they travel."""

import zlib
from datetime import datetime

import msgspec


class Row(msgspec.Struct, array_like=True, gc=False):
    tenant_id: int
    decided_at: datetime
    latency_us: int
    request: bytes
    answer: bytes
    number: int = 0


_decode = msgspec.msgpack.Decoder(list[Row]).decode


def pack(rows: list[Row]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(rows), 1)


def unpack(packed: bytes | memoryview) -> list[Row]:
    return _decode(zlib.decompress(packed))
