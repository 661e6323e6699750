"""A Citus coordinator and two workers.  Without Citus every test is skipped."""
import contextlib
import subprocess
from pathlib import Path

import pytest

from cluster import Cluster
from support.server import Server


def has_citus():
    shared = subprocess.check_output(["pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension", "citus.control").exists()


@pytest.fixture(scope="session")
def servers():
    if not has_citus():
        pytest.skip("Citus is not installed: see make test-citus")
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(Server()) for _ in range(3)]
        for node in nodes:
            node.initdb().configure(**{
                "shared_preload_libraries": "citus", "citus.local_hostname": node.home,
                "citus.shard_count": 4, "citus.recover_2pc_interval": "1s", "max_connections": 100,
                "max_prepared_transactions": 100, "max_worker_processes": 20,
                "statement_timeout": "120s", "deadlock_timeout": "200ms"})
            db = node.start().session()
            db.run("CREATE EXTENSION citus")
            # Recent minor releases want the plugin of a split to be listed.
            if db.rows("SELECT FROM pg_settings WHERE name = 'output_plugin_libraries'"):
                db.run("ALTER SYSTEM SET output_plugin_libraries = pgoutput, citus")
                db.run("SELECT pg_reload_conf()")
        db = nodes[0].session()
        db.run(f"SELECT citus_set_coordinator_host('{nodes[0].home}', 5432)")
        for worker in nodes[1:]:
            db.run(f"SELECT citus_add_node('{worker.home}', 5432)")
        db.run("CREATE EXTENSION hudimerge")
        yield nodes


@pytest.fixture
def cluster(servers):
    cluster = Cluster(servers[0], servers[1:])
    yield cluster
    for server in servers:
        server.close_sessions()
    with servers[0].session() as db:
        for table, in db.rows("SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p')"
                              " AND relnamespace = 'public'::regnamespace AND NOT relispartition"):
            db.run(f"DROP TABLE IF EXISTS {table} CASCADE")
        db.run("CALL citus_cleanup_orphaned_resources()")
