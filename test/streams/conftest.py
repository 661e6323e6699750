import psycopg
import pytest

from support.fixtures import (cluster, database, db, new_server, server,  # noqa: F401
                              start_server, template)


@pytest.fixture
def slot(database):  # noqa: F811
    """The name of a new wal2json slot in the test's database.  Skips if the plugin is missing."""
    with database.session() as admin:
        # Recent minor releases load only the plugins that this lists.
        if admin.rows("SELECT FROM pg_settings WHERE name = 'output_plugin_libraries'"):
            for scope in f"ALTER DATABASE {database.name} SET", "SET":
                admin.run(f"{scope} output_plugin_libraries = wal2json")
        try:
            admin.run(f"SELECT pg_create_logical_replication_slot('{database.name}', 'wal2json')")
        except psycopg.errors.UndefinedFile:
            pytest.skip("wal2json is not installed for this PostgreSQL")
        yield database.name
        admin.run("""SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
                     WHERE database = current_database() AND NOT active""")
