"""Ways to read the table t, each compared with the model's contents."""
import sql_types
from support import plans
from support.session import assert_same_rows, literal


class Reads:
    def __init__(self, scenario):
        self.scenario, self.rule, self.rng = scenario, scenario.rule, scenario.rng
        self.select = f"SELECT {scenario.as_text('t')} FROM t"
        self.by_key = "ORDER BY " + ", ".join(f"t.{column}" for column in self.rule.key)
        unsortable = sql_types.LONG_TEXT, sql_types.JSONB
        self.indexable = [c for c, sql_type in self.rule.types.items()
                          if sql_type not in unsortable and c not in self.rule.column_merge]
        self.filter_column = self.rng.choice(self.indexable)
        self.all = [self.whole, self.in_key_order, self.backward, self.keys_only, self.lookups,
                    self.key_range, self.filtered, self.count, self.cursor, self.copy_to,
                    self.sample, self.self_join, self.in_index_order, self.index_join]

    def check(self, db, contents, count):
        for read in self.rng.sample(self.all, count):
            with db.settings(**plans.random_scan(self.rng)):
                read(db, contents)

    def compare(self, db, query, rows, columns=None, ordered=False):
        assert_same_rows(db.rows(query), self.scenario.tuples(rows, columns), query, ordered)

    def whole(self, db, contents):
        self.compare(db, self.select, contents.rows())

    def in_key_order(self, db, contents):
        self.compare(db, f"{self.select} {self.by_key}", contents.rows(), ordered=True)

    def backward(self, db, contents):
        limit = self.rng.choice([1, 5, 100000])
        query = f"{self.select} {self.by_key.replace(',', ' DESC,')} DESC LIMIT {limit}"
        self.compare(db, query, contents.rows()[::-1][:limit], ordered=True)

    def keys_only(self, db, contents):
        query = f"SELECT {self.scenario.as_text('t', self.rule.key)} FROM t {self.by_key}"
        self.compare(db, query, contents.rows(), self.rule.key, ordered=True)

    def any_key(self):
        return self.scenario.key_columns(self.rng.randrange(self.scenario.key_count + 1))

    def lookups(self, db, contents):
        for key in (self.any_key() for _ in range(4)):
            row = contents.row(self.rule.key_of(key))
            self.compare(db, f"{self.select} WHERE {self.scenario.key_is(key)}", [row] * bool(row))

    def key_range(self, db, contents):
        low, high = sorted([self.any_key(), self.any_key()], key=self.rule.key_of)
        key = f"({self.scenario.key_list()})"
        bounds = ["(" + ", ".join(map(literal, bound.values())) + ")" for bound in (low, high)]
        low, high = self.rule.key_of(low), self.rule.key_of(high)
        rows = [row for row in contents.rows() if low < self.rule.key_of(row) <= high]
        query = f"{self.select} WHERE {key} > {bounds[0]} AND {key} <= {bounds[1]} {self.by_key}"
        self.compare(db, query, rows, ordered=True)

    def filtered(self, db, contents):
        """Look for a value that some record had, whether or not it won."""
        column = self.filter_column
        arrivals = self.rng.choice(list(contents.arrivals.values()) or [None])
        value = self.rng.choice(arrivals).row[column] if arrivals else None
        test = "IS NULL" if value is None else f"= {literal(value)}"
        rows = [row for row in contents.rows() if self.rule.equal(column, row[column], value)]
        self.compare(db, f"{self.select} WHERE {column} {test}", rows)
        self.compare(db, f"SELECT {column}::text FROM t WHERE {column} {test}", rows, [column])

    def in_index_order(self, db, contents):
        """A cursor in the order of the filter's column goes to and fro, then over all the rows."""
        column, rank = self.filter_column, self.rule.types[self.filter_column].rank
        descending = self.rng.random() < 0.5

        def position(value):
            return (1,) if value is None else (0, rank(value))

        def fetch(move):
            rows = db.rows(f"FETCH {move} FROM c")
            return rows, [position(row[self.scenario.columns.index(column)]) for row in rows]

        want = sorted((position(row[column]) for row in contents.rows()), reverse=descending)
        is_open = db.connection.info.transaction_status.name != "IDLE"
        with db.settings(**plans.INDEX):
            db.run("BEGIN; " * (not is_open) + f"DECLARE c SCROLL CURSOR FOR {self.select} "
                   f"ORDER BY t.{column}{' DESC' * descending}")
        at = 0  # the row that the cursor is on, from 1
        for _ in range(4):
            count = self.rng.choice([1, 2, 5, 40])
            if self.rng.random() < 0.6:
                assert fetch(f"FORWARD {count}")[1] == want[at:at + count]
                at = min(at + count, len(want) + 1)
            else:
                assert fetch(f"BACKWARD {count}")[1] == want[:max(at - 1, 0)][::-1][:count]
                at = max(at - count, 0)
        fetch("BACKWARD ALL")
        rows, positions = fetch("ALL")
        assert_same_rows(rows, self.scenario.tuples(contents.rows()), f"in order of {column}")
        assert positions == want
        db.run("CLOSE c" + "; COMMIT" * (not is_open))

    def index_join(self, db, contents):
        """Each value comes twice on the outer side, so the scan is marked and restored."""
        column, rows = self.filter_column, contents.rows()
        chosen = [row[column] for row in self.rng.sample(rows, min(len(rows), 8))] * 2 + [None]
        declaration = self.rule.types[column].declaration.split(" COLLATE")[0]
        outer = ", ".join(f"({literal(value)}::{declaration})" for value in chosen)
        with db.settings(**{**plans.INDEX, **plans.JOINS["merge_join"]}, enable_material="off"):
            self.compare(
                db, f"{self.select} JOIN (VALUES {outer}) s (v) ON t.{column} = s.v",
                [row for row in rows for value in chosen
                 if value is not None and self.rule.equal(column, row[column], value)])

    def count(self, db, contents):
        assert db.value("SELECT count(*) FROM t") == len(contents.rows())

    def cursor(self, db, contents):
        rows = contents.rows()
        db.run(f"DECLARE c SCROLL CURSOR WITH HOLD FOR {self.select} {self.by_key}")
        self.compare(db, "FETCH ALL FROM c", rows, ordered=True)
        self.compare(db, "FETCH BACKWARD 3 FROM c", rows[::-1][:3], ordered=True)
        db.run("CLOSE c")

    def copy_to(self, db, contents):
        columns = [c for c, sql_type in self.rule.types.items()
                   if sql_type is not sql_types.BOOLEAN]  # COPY spells a boolean differently
        got = db.copy_out(f"t ({', '.join(columns)})")
        assert_same_rows(got, self.scenario.tuples(contents.rows(), columns), "COPY TO")

    def sample(self, db, contents):
        method = self.rng.choice(["BERNOULLI", "SYSTEM"])
        self.compare(db, f"{self.select} TABLESAMPLE {method} (100)", contents.rows())

    def self_join(self, db, contents):
        join = self.rng.choice(list(plans.JOINS))
        if join == "nested_loop" and self.scenario.key_count > 100:
            join = "merge_join"
        on = " AND ".join(f"t.{column} = other.{column}" for column in self.rule.key)
        with db.settings(**plans.JOINS[join]):
            self.compare(db, f"{self.select} JOIN t other ON {on}", contents.rows())
