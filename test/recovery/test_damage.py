"""Damage on disk to what the extension stores gives an error, never a crash or a wrong row."""
import random

import psycopg
import pytest

from support.seeds import seeds, steps

STORED_BYTES = """
    SELECT attrelid::regclass::text, quote_ident(attname), pg_relation_filepath(attrelid)
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_am a ON a.oid = relam
    WHERE relnamespace = 'hudimerge'::regnamespace AND relkind = 'r' AND amname = 'heap'
      AND atttypid = 'bytea'::regtype ORDER BY 1, 2
"""

READS = ["TABLE t ORDER BY id", "SELECT * FROM t WHERE id IN ('7', '300', '1000') ORDER BY id"]


@pytest.mark.parametrize("seed", seeds(1))
def test_damaged_bytes(server, seed):
    rng, db = random.Random(seed), server.session()
    db.run("CREATE TABLE t (id text PRIMARY KEY, ts int, a text, _hoodie_is_deleted boolean) "
           "USING hudimerge WITH (ordering = 'ts', auto_compact = 'off')")
    db.run("INSERT INTO t SELECT g, 5, md5(g::text), g % 100 = 0 FROM generate_series(1, 400) g")
    db.compact("t")
    db.run("INSERT INTO t SELECT g, g % 10, md5(g::text) FROM generate_series(200, 600) g")
    db.run("INSERT INTO t VALUES (7, 9, 'alone'), (1000, 1, 'new')")
    rows = [db.rows(query) for query in READS]
    places = [(server.data / path, values) for table, column, path in db.rows(STORED_BYTES)
              if (values := db.rows(f"SELECT {column} FROM {table} WHERE {column} <> ''"))]
    server.stop().run("pg_checksums", "--no-sync", "--disable", server.data)

    noticed = 0
    for _ in range(steps(25)):
        file, values = rng.choice(places)
        (value,), sound = rng.choice(values), file.read_bytes()
        at = sound.index(value) + rng.randrange(len(value))
        file.write_bytes(sound[:at] + bytes([sound[at] ^ rng.randint(1, 255)]) + sound[at + 1:])
        with server.start().session() as db:
            try:
                db.run("BEGIN")
                assert [db.rows(query) for query in READS] == rows
                db.compact("t")
                assert [db.rows(query) for query in READS] == rows
            except psycopg.errors.DataCorrupted:
                noticed += 1
        server.stop()
        file.write_bytes(sound)
    assert noticed
