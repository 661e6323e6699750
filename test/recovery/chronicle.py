"""Tables with a history that must survive, partly compacted and partly pending."""
from support.consumer import Consumer

TABLES = ["kept_mor", "kept_cow", "kept_parted"]

STEPS = ["INSERT INTO {} SELECT g, 10, 'first' FROM generate_series(1, 200) g",
         "INSERT INTO {} VALUES (1, 20, 'second', NULL), (2, 20, NULL, true), (3, 5, 'late', NULL)",
         "SELECT hudimerge.create_savepoint('{}', 'middle')",
         "UPDATE {} SET a = 'updated' WHERE id = 4",
         "SELECT hudimerge.compact('{}')",
         "DELETE FROM {} WHERE id = 5",
         "INSERT INTO {} SELECT g, 30, 'third' FROM generate_series(101, 300) g",
         "INSERT INTO {} VALUES (6, 30, 'fourth')"]
EVENT_COUNT = 200 + 2 + 1 + 1 + 200 + 1


def create(db):
    # The dropped column makes a restored table's layout differ from this one's.
    for table in TABLES:
        db.run(f"""
            CREATE TABLE {table} (junk int, id int PRIMARY KEY, ts int, a text, gone boolean)
            {'PARTITION BY HASH (id)' * (table == 'kept_parted')} USING hudimerge
            WITH (ordering = 'ts', delete_column = 'gone', history_retention = '1 day',
                  table_type = '{'cow' if table == 'kept_cow' else 'mor'}', auto_compact = 'off');
            ALTER TABLE {table} DROP junk""")
    for n in 0, 1:
        db.run(f"CREATE TABLE kept_parted_{n} PARTITION OF kept_parted "
               f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})")


def everything(db, table):
    return [db.rows(query) for query in [
        f"SELECT * FROM hudimerge.timeline('{table}') ORDER BY instant",
        f"SELECT * FROM hudimerge.cdc('{table}', 0) ORDER BY instant, before, after",
        f"SELECT * FROM hudimerge.as_of(NULL::{table}, 'middle') ORDER BY id",
        f"""SELECT * FROM hudimerge.versions('{table}', '{{"id": 1}}')""",
        f"SELECT name, instant FROM hudimerge.savepoints WHERE table_name = '{table}'::regclass"]]


class Chronicle:
    """Fills the tables, and remembers what their history was."""

    def __init__(self, db):
        create(db)
        self.consumers = [Consumer(table) for table in TABLES]
        for consumer in self.consumers:
            for step in STEPS:
                db.run(step.format(consumer.table))
            assert len(consumer.check_at_rest(db)) == EVENT_COUNT
        self.answers = [everything(db, table) for table in TABLES]

    def assert_same(self, db):
        assert [everything(db, table) for table in TABLES] == self.answers

    def assert_goes_on(self, db):
        """The old cursors still work, and so does the savepoint, with its tombstone."""
        for consumer in self.consumers:
            table = consumer.table
            db.run(f"INSERT INTO {table} VALUES (1, 40, 'newest'), (2, 40, 'back')")
            assert sorted(op for _, op, *_ in consumer.check_at_rest(db)) == ["i", "u"]
            assert db.value(f"SELECT hudimerge.restore('{table}', 'middle')") == 205
            db.run(f"INSERT INTO {table} VALUES (2, 15, 'late')")
            assert len(consumer.check_at_rest(db)) == 205
            assert db.rows(f"SELECT id, a FROM {table} WHERE id <= 2") == [(1, "second")]
            db.assert_sound(table)
