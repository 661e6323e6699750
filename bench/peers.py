"""The stock stream through engines that are built for it, to show how far the limit is."""

import ctypes
import ctypes.util
import shutil
import socket
import struct
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from itertools import islice
from pathlib import Path
from typing import Any

from data import BATCH, COLUMNS, Data
from experiment import Outcome
from rest import POLL_INTERVAL
from server import InvalidRun, new_copy, untimed_session

LONGEST_START = 30


def lines_of(data: Data, record: str, first: int, count: int) -> Iterator[bytes]:
    """The records in COPY's text format, in the order of their arrival."""
    query = f"SELECT {record} FROM generate_series({first}::bigint, {first + count - 1}) AS i"
    with untimed_session("postgres") as session:
        with session.connection.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
            yield from map(bytes, copy)


def in_batches(lines: Iterator[bytes]) -> Iterator[list[bytes]]:
    while batch := list(islice(lines, BATCH)):
        yield batch


def base_and_stream(data: Data) -> tuple[Iterator[list[bytes]], Iterator[list[bytes]]]:
    return (in_batches(lines_of(data, data.record("i", "i"), 0, data.base_rows)),
            in_batches(lines_of(data, data.event("uniform"), data.base_rows, data.events)))


def fingerprint(data: Data, chunks: Iterable[bytes]) -> object:
    with new_copy(data.empty(), [f"CREATE UNLOGGED TABLE trips ({data.definition})"]) as session:
        with session.connection.cursor().copy("COPY trips FROM STDIN") as copy:
            for chunk in chunks:
                copy.write(chunk)
        return data.fingerprint(session.database)


def wait_while(is_busy: Callable[[], bool]) -> None:
    while is_busy():
        time.sleep(POLL_INTERVAL)


def sustain(send: Callable[[], object], is_busy: Callable[[], bool]) -> dict[str, float]:
    wait_while(is_busy)
    started = time.perf_counter()
    send()
    sent = time.perf_counter()
    wait_while(is_busy)
    return {"seconds": sent - started, "sustained": time.perf_counter() - started}


CLICKHOUSE_CONFIG = """<yandex>
  <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
  <path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
  <mark_cache_size>5368709120</mark_cache_size><timezone>UTC</timezone>
  <logger><level>warning</level><console>1</console></logger>
  <users_config>config.xml</users_config>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default><password/><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota></default></users>
</yandex>"""
CLICKHOUSE_COLUMNS = "ts Int64, uuid UUID, rider String, driver String, fare Float64, city String"


@contextmanager
def clickhouse_server(scratch: Path) -> Iterator[Callable[..., bytes]]:
    """Yields a function that runs a query, with the data that follow it."""
    program = shutil.which("clickhouse-server") or shutil.which("/usr/sbin/clickhouse-server")
    if not program:
        raise InvalidRun("install ClickHouse first (clickhouse-server in Debian)")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query: str, body: bytes = b"") -> bytes:
        url = f"http://127.0.0.1:{port}/?{urllib.parse.urlencode({'query': query})}"
        with direct.open(url, body) as response:
            return bytes(response.read())

    def is_starting() -> bool:
        with suppress(OSError):
            return not ask("SELECT 1")
        if server.poll() is not None or time.perf_counter() > deadline:
            raise InvalidRun("ClickHouse did not start")
        return True

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        config = Path(folder, "config.xml")
        config.write_text(CLICKHOUSE_CONFIG.format(port=port, folder=folder))
        deadline = time.perf_counter() + LONGEST_START
        with subprocess.Popen([program, f"--config-file={config}"], cwd=folder,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_while(is_starting)
                yield ask
            finally:
                server.kill()


def clickhouse(data: Data) -> Outcome:
    """The stream is a table here too, and each batch an INSERT ... SELECT."""
    base, stream = base_and_stream(data)
    with clickhouse_server(data.scratch) as ask:
        ask(f"""CREATE TABLE trips ({CLICKHOUSE_COLUMNS})
                ENGINE = ReplacingMergeTree(ts) ORDER BY uuid""")
        for batch in base:
            ask("INSERT INTO trips FORMAT TabSeparated", b"".join(batch))
        ask("OPTIMIZE TABLE trips FINAL")
        inserts = []
        for number, batch in enumerate(stream):
            ask(f"CREATE TABLE batch_{number} ({CLICKHOUSE_COLUMNS}) ENGINE = Memory")
            ask(f"INSERT INTO batch_{number} FORMAT TabSeparated", b"".join(batch))
            inserts.append(f"INSERT INTO trips SELECT * FROM batch_{number}")

        measures = sustain(lambda: list(map(ask, inserts)),
                           lambda: int(ask("SELECT count() FROM system.merges")) > 0)
        disk = int(ask("SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))
        rows = ask(f"SELECT {COLUMNS} FROM trips FINAL FORMAT TabSeparated")
    return Outcome(fingerprint(data, [rows]), {**measures, "disk": disk}, "ClickHouse")


class RocksDB:
    """A database under the merge operator "max", whose values begin with ts."""

    MERGE = b"\x02"
    WORK = (b"rocksdb.compaction-pending", b"rocksdb.num-running-compactions",
            b"rocksdb.mem-table-flush-pending", b"rocksdb.num-running-flushes")

    def __init__(self, folder: str) -> None:
        if not (name := ctypes.util.find_library("rocksdb")):
            raise InvalidRun("install RocksDB first (librocksdb-dev in Debian)")
        self.library = ctypes.CDLL(name)
        options = self.call("options_create")
        self.checked("get_options_from_string", options,
                     b"create_if_missing=true;merge_operator=max", options)
        self.handle = self.checked("open", options, folder.encode())
        self.flushing = self.call("writeoptions_create")
        self.call("writeoptions_set_sync", self.flushing, 1)

    def call(self, name: str, *arguments: object) -> Any:
        function = getattr(self.library, f"rocksdb_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def checked(self, name: str, *arguments: object) -> Any:
        error = c_char_p()
        result = self.call(name, *arguments, byref(error))
        if error.value:
            raise InvalidRun(f"RocksDB: {error.value.decode()}")
        return result

    @classmethod
    def write_batch(cls, lines: list[bytes]) -> bytes:
        """A WriteBatch as it is logged.  Every key and value is short enough for a length byte."""
        parts = [struct.pack("<QI", 0, len(lines))]
        for line in lines:
            ts, uuid, rest = line.split(b"\t", 2)
            parts += [cls.MERGE, b"\x10", bytes.fromhex(uuid.decode().replace("-", "")),
                      struct.pack(">BQ", 8 + len(rest), int(ts)), rest]
        return b"".join(parts)

    def write(self, logged: bytes) -> None:
        batch = self.call("writebatch_create_from", logged, c_size_t(len(logged)))
        self.checked("write", self.handle, self.flushing, batch)
        self.call("writebatch_destroy", batch)

    def number(self, name: bytes) -> int:
        value = c_uint64()
        self.call("property_int", self.handle, name, byref(value))
        return value.value

    def lines(self) -> Iterator[bytes]:
        def read(part: str) -> bytes:
            return ctypes.string_at(self.call(part, cursor, byref(length)), length.value)

        cursor = self.call("create_iterator", self.handle, self.call("readoptions_create"))
        length = c_size_t()
        self.library.rocksdb_iter_valid.restype = ctypes.c_bool
        self.call("iter_seek_to_first", cursor)
        while self.library.rocksdb_iter_valid(cursor):
            key, value = read("iter_key"), read("iter_value")
            yield b"%d\t%s\t%s" % (int.from_bytes(value[:8], "big"), key.hex().encode(), value[8:])
            self.call("iter_next", cursor)
        self.call("iter_destroy", cursor)


def rocksdb(data: Data) -> Outcome:
    base, stream = base_and_stream(data)
    with tempfile.TemporaryDirectory(dir=data.scratch) as folder:
        database = RocksDB(folder)
        try:
            for batch in base:
                database.write(RocksDB.write_batch(batch))
            database.call("compact_range", database.handle, None, c_size_t(), None, c_size_t())
            batches = list(map(RocksDB.write_batch, stream))
            measures = sustain(lambda: list(map(database.write, batches)),
                               lambda: any(map(database.number, RocksDB.WORK)))
            disk = database.number(b"rocksdb.total-sst-files-size")
            rows = fingerprint(data, map(b"".join, in_batches(database.lines())))
        finally:
            database.call("close", database.handle)
    return Outcome(rows, {**measures, "disk": disk}, "RocksDB")
