"""A table with history and a savepoint, for the builds that can keep them."""
TABLE = "journal"

AT_SAVEPOINT = [(key, 1, "first") for key in range(1, 201)]

QUERIES = {
    "rows": f"TABLE {TABLE} ORDER BY id",
    "as_of": f"SELECT * FROM hudimerge.as_of(NULL::{TABLE}, 'before') ORDER BY id",
    "changes": f"SELECT * FROM hudimerge.changes(NULL::{TABLE}, 'before') ORDER BY id",
    "cdc": f"SELECT instant, op, before, after FROM hudimerge.cdc('{TABLE}', 'before') "
           "ORDER BY 1, 2, 3, 4",
    "timeline": f"SELECT instant, committed_at, action, records FROM hudimerge.timeline('{TABLE}') "
                "ORDER BY 1, 3",
}


def read(db):
    return {name: db.rows(query) for name, query in QUERIES.items()}


def write(db):
    """Returns what the queries gave, or None if this build has no history."""
    refusal = db.sqlstate(f"""
        CREATE TABLE {TABLE} (id int PRIMARY KEY, ts int, v text)
        USING hudimerge WITH (ordering = ts, history_retention = '1 day', auto_compact = off)""")
    if refusal:
        assert refusal == "0A000"
        return None
    db.run(f"INSERT INTO {TABLE} SELECT g, 1, 'first' FROM generate_series(1, 200) g")
    db.run(f"SELECT hudimerge.create_savepoint('{TABLE}', 'before')")
    db.run(f"INSERT INTO {TABLE} SELECT g, 2, 'folded' FROM generate_series(150, 250) g")
    db.compact(TABLE)
    db.run(f"DELETE FROM {TABLE} WHERE id = 1; UPDATE {TABLE} SET v = 'updated' WHERE id = 2")
    db.run(f"INSERT INTO {TABLE} VALUES (3, 3, 'pending'), (4, 0, 'late')")
    written = read(db)
    assert written["as_of"] == AT_SAVEPOINT and all(written.values())
    return written


def assert_kept(db, written):
    assert read(db) == written
    db.run(f"SELECT hudimerge.restore('{TABLE}', 'before')")
    assert db.rows(QUERIES["rows"]) == AT_SAVEPOINT
    db.assert_sound(TABLE)


def assert_restored(db, written):
    assert db.rows(QUERIES["rows"]) == written["rows"]
    db.assert_sound(TABLE)
