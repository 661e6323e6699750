"""A table with something in each place where the extension keeps anything."""
RULE = ("USING hudimerge WITH (ordering = ts, delete_column = gone, partial_update = ignore_nulls, "
        "auto_compact = off{})")


def create(db, table="t", key="int", options="", partitioning=""):
    db.run(f"CREATE TABLE {table} (id {key} PRIMARY KEY, ts int, a text, gone bool) "
           f"{partitioning} {RULE.format(options)}")


def send(db, first, last, values, key="g", table="t"):
    db.run(f"INSERT INTO {table} SELECT {key}, {values} FROM generate_series({first}, {last}) g")


def fill(db, start=0, **where):
    """Of 1000 keys, 100 get tombstones and 100 column versions.  The rest end up pending."""
    send(db, start + 1, start + 100, "20, NULL, true", **where)
    send(db, start + 101, start + 200, "10, 'first', false", **where)
    send(db, start + 101, start + 200, "30, NULL, false", **where)
    db.compact(where.get("table", "t"))
    send(db, start + 201, start + 997, "20, 'run', false", **where)
    send(db, start + 998, start + 1000, "20, 'loose', false", **where)


def assert_remembers(db, fills=1, **where):
    """A late record for each key must meet what fill() left for it."""
    table = where.get("table", "t")
    send(db, 1, 1000 * fills, "15, 'late', false", **where)
    for _ in "pending", "compacted":
        assert db.rows(f"SELECT ts, a, count(*) FROM {table} GROUP BY 1, 2 ORDER BY 1, 2") == [
            (20, "loose", 3 * fills), (20, "run", 797 * fills), (30, "late", 100 * fills)]
        db.assert_sound(table)
        db.compact(table)
    db.assert_indexes_sound(table)
