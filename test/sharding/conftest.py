"""Three servers: a coordinator whose table t is hash-partitioned over two shards."""
import contextlib

import pytest

from support.server import Server
from support.session import with_clause

COLUMNS = "id int, ts int, v text, gone boolean"


class Cluster:
    def __init__(self, coordinator, shards):
        self.coordinator, self.shards = coordinator, shards

    def create(self, shard_settings="", **options):
        """Make t anew, and open sessions: db on the coordinator, and one in on_shards for each."""
        rule = {"ordering": "ts", "delete_column": "gone", "auto_compact": "off", **options}
        self.on_shards = [shard.session() for shard in self.shards]
        self.db = self.coordinator.session()
        self.db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({COLUMNS}) PARTITION BY HASH (id)")
        for n, shard in enumerate(self.shards):
            self.on_shards[n].run(f"""
                DROP TABLE IF EXISTS t;
                CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id)) USING hudimerge {with_clause(rule)}""")
            self.add_partition("t", n, shard, shard_settings)
        return self.db

    def add_partition(self, parent, n, server, settings=""):
        self.db.run(f"""
            DROP SERVER IF EXISTS {parent}_{n} CASCADE;
            CREATE SERVER {parent}_{n} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{server.home}', port '5432', dbname 'postgres', batch_size '100',
                fetch_size '7', async_capable 'true', options '{settings}');
            CREATE USER MAPPING FOR postgres SERVER {parent}_{n};
            CREATE FOREIGN TABLE {parent}_{n} PARTITION OF {parent}
                FOR VALUES WITH (MODULUS {len(self.shards)}, REMAINDER {n})
                SERVER {parent}_{n} OPTIONS (table_name 't')""")

    def keys_of(self, n):
        return [key for key, in self.db.rows(f"""
            SELECT g FROM generate_series(1, 40) g
            WHERE satisfies_hash_partition('t'::regclass, {len(self.shards)}, {n}, g)""")]

    def compact(self):
        for db in self.on_shards:
            db.compact("t")


@pytest.fixture(scope="session")
def servers():
    with contextlib.ExitStack() as stack:
        coordinator, *shards = (stack.enter_context(Server()) for _ in range(3))
        coordinator.initdb().configure(wal_keep_size="64MB", autovacuum="off")
        # One thread drives all the sessions, so a wait would never end.
        coordinator.configure(statement_timeout="60s")
        for shard in shards:
            shard.copy_of(coordinator).start().session().run("CREATE EXTENSION hudimerge")
        coordinator.start().session().run("CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink")
        yield coordinator, shards


@pytest.fixture
def cluster(servers):
    coordinator, shards = servers
    cluster = Cluster(coordinator, shards)
    yield cluster
    for server in coordinator, *shards:
        server.close_sessions()
    for shard in shards:
        shard.session().assert_sound("t")
