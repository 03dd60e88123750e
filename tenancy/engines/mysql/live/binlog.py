"""Reading a server's binary log as a replica does. Rows are passed on as they are, never parsed."""

import secrets
import socket
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pymysql

from tenancy.engines.mysql import packets
from tenancy.engines.mysql.connection import A_YEAR, Server, decode
from tenancy.errors import EngineError

COM_BINLOG_DUMP = 0x12
HEADER_BYTES = 19
CHECKSUM_BYTES = 4
STATEMENT_END = 1
# In the header's flags.
USES_TEMPORARY_TABLE = 4

QUERY, FORMAT, XID, LOAD_QUERY, TABLE_MAP, XA_PREPARE = 2, 15, 16, 18, 19, 38
# Inserts, updates and deletes in both layouts, and MySQL's partial update of JSON.
INSERTS = {23, 30}
ROWS = INSERTS | {24, 25, 31, 32, 39}
# They frame, number or annotate the others: rotations, heartbeats, GTIDs, a statement's context.
WITHOUT_CHANGES = {3, 4, 5, 9, 11, 13, 14, 17, 27, 28, 29, 33, 34, 35, 36, 37, 41, 42}
WITHOUT_CHANGES |= {160, 161, 162, 163, 164}

AS_A_REPLICA = f"""SET net_write_timeout = {A_YEAR}, @mariadb_slave_capability = 4,
    @master_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = 1000000000,
    @source_binlog_checksum = @@global.binlog_checksum, @source_heartbeat_period = 1000000000"""
# With a heartbeat every second, a server that says nothing for this long has hung.
SILENCE_SECONDS = 60


class Position(NamedTuple):
    file: str
    offset: int


class Query(NamedTuple):
    session_id: int
    database: str
    text: str
    uses_temporary_table: bool


class Event(NamedTuple):
    kind: int
    whole: bytes
    has_checksum: bool

    @property
    def body(self) -> bytes:
        return self.whole[HEADER_BYTES : -CHECKSUM_BYTES if self.has_checksum else None]

    @property
    def table_id(self) -> bytes:
        return self.whole[HEADER_BYTES : HEADER_BYTES + 6]

    def mapped_table(self) -> tuple[str, str]:
        """The database and the table, each after its length and before a zero."""
        names = self.body[8:]
        table = names[names[0] + 2 :]
        return decode(names[1 : names[0] + 1]), decode(table[1 : table[0] + 1])

    def query(self) -> Query:
        session_id, _, name_bytes, _, status_bytes = struct.unpack_from("<IIBHH", self.body)
        rest = self.body[(26 if self.kind == LOAD_QUERY else 13) + status_bytes :]
        database, text = decode(rest[:name_bytes]), decode(rest[name_bytes + 1 :])
        flags = self.whole[HEADER_BYTES - 2]
        return Query(session_id, database, text, bool(flags & USES_TEMPORARY_TABLE))

    def as_whole_statement(self) -> bytes:
        """The event that ended the statement may be about a table that is left out."""
        changed = bytearray(self.whole)
        changed[HEADER_BYTES + 6] |= STATEMENT_END
        if self.has_checksum:
            changed[-CHECKSUM_BYTES:] = struct.pack("<I", zlib.crc32(changed[:-CHECKSUM_BYTES]))
        return bytes(changed)


def status(server: Server) -> Any:
    is_renamed = not server.is_mariadb and server.release >= (8, 2)
    return server.admin.records(f"SHOW {'BINARY LOG' if is_renamed else 'MASTER'} STATUS")[0]


def end_of(server: Server) -> Position:
    found = status(server)
    return Position(found.file, found.position)


class Reader:
    """Through PyMySQL's own packet methods: mysqlclient cannot ask for the log."""

    connection: Any

    def __init__(self, server: Server, start: Position) -> None:
        self.name = server.name
        try:
            self.connection = packets.connect(server, read_timeout=SILENCE_SECONDS)
            self.connection.query(AS_A_REPLICA)
            # A server ends an earlier replica's connection that has the same number.
            replica = 2**31 + secrets.randbelow(2**31)
            request = struct.pack("<IHI", start.offset, 0, replica) + start.file.encode()
            self._send(request)
        except (pymysql.Error, OSError) as error:
            raise self._failure(error) from error

    def _send(self, request: bytes) -> None:
        self._socket: socket.socket = self.connection._sock
        self.connection._execute_command(COM_BINLOG_DUMP, request)

    def _failure(self, error: Exception) -> EngineError:
        cause = str(error.args[-1]).rstrip(".")
        return EngineError(f'server "{self.name}", reading its binary log: {cause}.')

    def __iter__(self) -> Iterator[Event]:
        has_checksum = False
        while True:
            try:
                packet = self.connection._read_packet().get_all_data()
            except pymysql.Error as error:
                raise self._failure(error) from error
            if packet[0]:
                raise EngineError(f'server "{self.name}" stopped sending its binary log.')
            whole = packet[1:]
            if whole[4] == FORMAT:
                has_checksum = bool(whole[-CHECKSUM_BYTES - 1])
            yield Event(whole[4], whole, has_checksum)

    def interrupt(self) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self.connection.close()
