"""The table t, which gets distributed, beside a local twin that is sent the same."""
import random

from support.session import assert_same_rows, values, with_clause

KEYS = 60
PARTIAL = {"ordering": "ts", "delete_column": "gone", "partial_update": "ignore_nulls"}


class Cluster:
    def __init__(self, coordinator, workers):
        self.coordinator, self.workers = coordinator, workers
        self.db = coordinator.session()
        self.random = random.Random(1)

    def create(self, partitioned=False, more_columns="", **options):
        """With 'partitioned', the key is global, and the column p chooses the partition."""
        rule = {**PARTIAL, "auto_compact": "off", **options}
        rule = {name: value for name, value in rule.items() if value is not None}
        columns = f"k int, p int NOT NULL, ts int, a text, b text, gone boolean{more_columns}"
        for table in "t", "twin":
            if not partitioned:
                self.db.run(f"CREATE TABLE {table} ({columns}, PRIMARY KEY (k)) "
                            f"USING hudimerge {with_clause(rule)}")
                continue
            self.db.run(f"""
                CREATE TABLE {table} ({columns}, PRIMARY KEY (k, p)) PARTITION BY LIST (p)
                    USING hudimerge {with_clause({**rule, "merge_key": "k"})};
                CREATE TABLE {table}_even PARTITION OF {table} FOR VALUES IN (0);
                CREATE TABLE {table}_odd PARTITION OF {table} FOR VALUES IN (1)""")
        return self.db

    def fresh(self, statement):
        """Run it as a session's first statement, in the midst of which the library is loaded."""
        with self.coordinator.session() as db:
            db.run(statement)

    def distribute(self):
        self.fresh("SELECT create_distributed_table('t', 'k')")

    def both(self, statement):
        """Run it with {t} as each table, and see that the results are the same."""
        cursors = [self.db.run(statement.replace("{t}", table)) for table in ("t", "twin")]
        got, want = (cursor.fetchall() if cursor.description else [] for cursor in cursors)
        assert_same_rows(got, want, statement)
        return got

    def records(self, count):
        """Records in no order, with gaps and delete events."""
        pick = self.random
        return [(pick.randrange(KEYS), pick.randrange(2), ts, pick.choice([None, f"a'{ts}"]),
                 pick.choice([None, f'b\\"{ts}%']), pick.random() < 0.25)
                for ts in pick.sample(range(1, 1000), count)]

    def send(self, count=150):
        self.both(f"INSERT INTO {{t}} (k, p, ts, a, b, gone) VALUES {values(self.records(count))}")

    def fill(self):
        """Leave marks of every kind, a floor, and pending records."""
        self.send()
        self.both("""SELECT hudimerge.truncate_event('{t}', '{"ts": 100}')""")
        self.both("UPDATE {t} SET a = NULL WHERE k % 7 = 0")
        self.db.compact("t")
        self.send(40)

    def assert_like_twin(self):
        self.both("TABLE {t}")
        self.both("SELECT hudimerge.truncated_at('{t}')::text")
        return self.both("SELECT key::text, ordering::text FROM hudimerge.tombstones('{t}')")

    def assert_nothing_lost(self):
        """Late records show what the table remembers."""
        assert self.assert_like_twin()
        for _ in range(2):
            self.send()
            self.assert_like_twin()
        self.db.assert_sound("t")

    def move_of(self, key, mode):
        return f"""
            SELECT citus_move_shard_placement(shardid, p.nodename, 5432, n.nodename, 5432, '{mode}')
            FROM pg_dist_shard_placement p
            JOIN pg_dist_node n ON n.groupid <> 0 AND n.nodename <> p.nodename
            WHERE shardid = get_shard_id_for_distribution_column('t', {key})"""

    def split_of(self, key, mode, away=False):
        """Each worker gets a half or, with 'away', the one that has not got the shard gets both."""
        nodes = "SELECT nodeid FROM pg_dist_node WHERE groupid <> 0"
        if away:
            nodes = """SELECT nodeid FROM pg_dist_node, generate_series(1, 2) WHERE groupid NOT IN (
                0, (SELECT groupid FROM pg_dist_placement p WHERE p.shardid = s.shardid))"""
        return f"""
            SELECT citus_split_shard_by_split_points(
                shardid, ARRAY[((shardminvalue::int8 + shardmaxvalue::int8) / 2)::text],
                ARRAY({nodes}), '{mode}')
            FROM pg_dist_shard s WHERE shardid = get_shard_id_for_distribution_column('t', {key})"""
