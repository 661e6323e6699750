"""Random DML and DDL.  No statement's result depends on the order in which rows are scanned."""
from queries import INDEXES, condition, fill
from support import plans
from support.session import values, with_clause

ASSIGNMENTS = ["a = (a + {n}) % 100", "b = '{word}', c = c + 1", "ts = {small}", "a = NULL",
               "doc = doc || 'x'", "tags = tags || {small}", "ts = ts + 1, p = point({n}, {m})",
               "a = a", "c = 10 / (a - {n})"]

AUDIT = """
    CREATE TABLE audit (what text, was text, became text);
    CREATE FUNCTION audit_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO audit VALUES (TG_NAME || TG_OP, OLD::text, NEW::text);
        RETURN CASE WHEN to_jsonb(OLD) ->> 'a' LIKE '%3' THEN NULL ELSE coalesce(NEW, OLD) END;
    END $$;
    CREATE FUNCTION audit_rows() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO audit SELECT TG_NAME, r::text FROM changed r;
        RETURN NULL;
    END $$
"""

TRIGGERS = {
    "before_row": "BEFORE UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit_row()",
    "after_row": "AFTER UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit_row()",
    "old_rows": "AFTER DELETE ON t REFERENCING OLD TABLE changed EXECUTE FUNCTION audit_rows()",
    "new_rows": "AFTER UPDATE ON t REFERENCING NEW TABLE changed EXECUTE FUNCTION audit_rows()",
}


def write(twins, statement):
    twins.with_settings(twins.rng.choice(list(plans.SCANS.values())), statement)


def assignment(twins):
    return fill(twins, twins.rng.choice(ASSIGNMENTS))


def upsert(twins):
    twins.upsert(twins.rng.choice([1, 1, 4, 30, min(twins.key_count // 2, 600)]))


def update(twins):
    write(twins, f"UPDATE t SET {assignment(twins)} WHERE {condition(twins)} RETURNING t::text")


def update_key(twins):
    write(twins, fill(twins, "UPDATE t SET id = {id2} WHERE id = {id} AND zone = 0 "
                             "RETURNING t::text"))


def update_from_join(twins):
    """Each row is matched several times, and must be updated once."""
    write(twins, fill(twins, "UPDATE t SET a = (t.a + 1) % 100 FROM t u "
                             "WHERE t.id = u.a AND u.ts > {small} RETURNING t::text"))


def delete(twins):
    write(twins, f"DELETE FROM t WHERE ({condition(twins)}) AND id % 3 = 0 RETURNING t::text")


def write_by_ctid(twins):
    leaf = twins.rng.choice(twins.leaves())
    action = twins.rng.choice([f"DELETE FROM {leaf}", f"UPDATE {leaf} SET {assignment(twins)}"])
    chosen = f"SELECT ctid FROM {leaf} WHERE {condition(twins)} ORDER BY id, zone LIMIT 5"
    test = twins.rng.choice([f"IN ({chosen})", f"= ANY (ARRAY({chosen} FOR UPDATE))"])
    write(twins, f"{action} WHERE ctid {test} RETURNING id")


def write_in_ctes(twins):
    write(twins, fill(twins, """
        WITH gone AS (DELETE FROM t WHERE a = {n} RETURNING id),
             changed AS (UPDATE t SET ts = ts + 1 WHERE a = {n} + 1 RETURNING id, ts)
        SELECT (SELECT sum(id) FROM gone), (SELECT sum(ts) FROM changed), sum(ts) FROM t"""))


def on_conflict(twins):
    rng, shape = twins.rng, twins.shape
    rows = [twins.row(key).values() for key in rng.sample(range(twins.key_count), 8)]
    target = f"({', '.join(shape.key)})"
    action = rng.choice([
        "DO NOTHING", f"{target} DO NOTHING",
        f"{target} DO UPDATE SET a = excluded.a, c = t.c + excluded.c",
        f"{target} DO UPDATE SET ts = excluded.ts, doc = excluded.doc WHERE t.a < excluded.a"])
    if rng.random() < 0.15:
        rows.append(rows[0])
    write(twins, f"INSERT INTO t ({', '.join(shape.columns())}) VALUES {values(rows)} "
                 f"ON CONFLICT {action} RETURNING t::text")


def merge(twins):
    write(twins, fill(twins, """
        MERGE INTO t USING generate_series({id}, {id} + {small}) g ON id = g
        WHEN MATCHED AND a < 20 THEN DELETE
        WHEN MATCHED AND a < 80 THEN UPDATE SET {assignment}
        WHEN NOT MATCHED AND g % 2 = 0 THEN INSERT (id, zone, ts, a) VALUES (g, 0, {small}, {n})
        """, assignment=assignment(twins)))


def lock_rows(twins):
    strength = twins.rng.choice(["UPDATE", "NO KEY UPDATE", "SHARE NOWAIT", "KEY SHARE",
                                 "UPDATE SKIP LOCKED"])
    write(twins, f"SELECT t::text FROM t WHERE {condition(twins)} FOR {strength}")


def current_of(twins):
    twins.open_level()
    query = f"SELECT t::text FROM t WHERE {condition(twins)} ORDER BY id, zone FOR UPDATE"
    write(twins, f"DECLARE c CURSOR FOR {query}")
    for _ in range(3):
        if twins.run("FETCH c"):
            action = twins.rng.choice(["DELETE FROM t", f"UPDATE t SET {assignment(twins)}"])
            twins.run(f"{action} WHERE CURRENT OF c RETURNING t::text")
    twins.run("CLOSE c")
    twins.keep_level()


DML = {upsert: 30, update: 5, update_key: 2, update_from_join: 1, delete: 2, write_by_ctid: 2,
       write_in_ctes: 1, on_conflict: 4, merge: 3, lock_rows: 2, current_of: 1}


def concurrently(twins):
    allowed = not twins.in_transaction and not twins.shape.partitioned
    return "CONCURRENTLY" if allowed and twins.rng.random() < 0.3 else ""


def toggle_index(twins):
    name = twins.rng.choice([name for name, index in INDEXES.items() if index.definition])
    if name in twins.shape.indexes:
        twins.run(f"DROP INDEX {concurrently(twins)} {name}")
        twins.shape.indexes.remove(name)
    else:
        twins.run(f"CREATE INDEX {concurrently(twins)} {name} ON t {INDEXES[name].definition}")
        twins.shape.indexes.append(name)


def add_column(twins):
    name = f"x{twins.rng.randrange(10**9)}"
    definition = twins.rng.choice([
        "int", "int DEFAULT 7", "text DEFAULT 'old'", "bigint DEFAULT 5 + (random() * 0)::int",
        "int GENERATED ALWAYS AS (zone * 2 + 1) STORED"])
    twins.run(f"ALTER TABLE t ADD {name} {definition}")
    twins.shape.extras[name] = "GENERATED" not in definition


def alter_added_column(twins):
    if not (extras := twins.shape.extras):
        return
    name = twins.rng.choice(list(extras))
    action = twins.rng.choice(["drop", "drop", "rename", "default"])
    if action == "drop":
        twins.run(f"ALTER TABLE t DROP {name}")
        del extras[name]
    elif action == "rename":
        twins.run(f"ALTER TABLE t RENAME {name} TO {name}r")
        extras[name + "r"] = extras.pop(name)
    elif extras[name]:
        twins.run(f"ALTER TABLE t ALTER {name} SET DEFAULT '9'")


def retype(twins):
    choices = ["a TYPE bigint", "a TYPE int USING (a + 1) % 100", "ts TYPE bigint",
               "ts TYPE int USING 20 - ts", "c TYPE numeric(20, 1)", "c TYPE numeric",
               "doc TYPE varchar", "doc TYPE text", "doc SET STORAGE EXTERNAL"]
    if not twins.shape.partitioned:
        choices += ["id TYPE bigint", "id TYPE int"]
    twins.run(f"ALTER TABLE t ALTER {twins.rng.choice(choices)}")


def rename_and_back(twins):
    column = twins.rng.choice(["id", "ts", "a"])
    twins.run(f"ALTER TABLE t RENAME {column} TO renamed; ALTER TABLE t RENAME TO u")
    twins.run("SELECT id::text, ts, a FROM u x (id, zone, ts, a)")
    twins.run(f"ALTER TABLE u RENAME TO t; ALTER TABLE t RENAME renamed TO {column}")


def change_key(twins):
    key = ("id", "zone") if twins.shape.key == ("id",) else ("id",)
    if key == ("id",) and twins.rng.random() < 0.8:
        twins.run("DELETE FROM t WHERE zone = 1 AND id IN (SELECT id FROM t WHERE zone = 0)")
    twins.run(f"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY ({', '.join(key)})")
    twins.shape.key = key


def validate_constraint(twins):
    """A new constraint is checked against the merged rows: no fewer, and no others."""
    twins.open_level()
    twins.run("ALTER TABLE t " + fill(twins, twins.rng.choice([
        "ADD CHECK (id <> {id} OR a < 50)", "ADD CHECK (a <> {n} OR ts > 10)",
        "ADD CHECK (ts <> {small} OR a > 5) NOT VALID", "ALTER b SET NOT NULL",
        "ADD UNIQUE (a, b, ts)", "ADD UNIQUE (id, ts)"])))
    twins.undo_level()


def maintain(twins):
    anywhere = ["ANALYZE t", "ALTER TABLE {leaf} SET (fillfactor = 60)", "REINDEX TABLE {leaf}",
                "CLUSTER {leaf} USING {leaf}_pkey", "ALTER TABLE {leaf} SET UNLOGGED",
                "ALTER TABLE {leaf} SET LOGGED", "ALTER TABLE {leaf} SET LOGGED"]
    outside = ["VACUUM t", "VACUUM (FREEZE, ANALYZE) t", "VACUUM FULL t",
               "REINDEX TABLE CONCURRENTLY t"]
    statement = twins.rng.choice(anywhere + outside * (not twins.in_transaction))
    twins.run(statement.format(leaf=twins.rng.choice(twins.leaves())))


def truncate(twins):
    if twins.in_transaction and any("spgist" in name for name in twins.shape.indexes):
        return  # SP-GiST keeps stale page numbers if it is truncated in place, on a heap too
    twins.run(f"TRUNCATE {twins.rng.choice(['t', *twins.leaves()])}")
    twins.upsert(twins.key_count // 3)


def copy_table(twins):
    twins.run(twins.rng.choice([
        "CREATE TABLE other AS TABLE t", "CREATE TEMP TABLE other AS TABLE t",
        "CREATE TABLE other (LIKE t); INSERT INTO other TABLE t"]))
    twins.run("SELECT other::text FROM other")
    twins.run("DROP TABLE other")


def toggle_trigger(twins):
    name = twins.rng.choice(list(TRIGGERS))
    if twins.rng.random() < 0.6:
        twins.run(f"CREATE OR REPLACE TRIGGER {name} {TRIGGERS[name]}")
    else:
        twins.run(f"DROP TRIGGER IF EXISTS {name} ON t")


def change_rule(twins):
    shape = twins.shape
    shape.event_time = twins.rng.random() < 0.6
    shape.table_type = twins.rng.choice(["mor", "mor", "mor", "cow"])
    options = with_clause(shape.options()).removeprefix("WITH ")
    if shape.partitioned or twins.rng.random() < 0.6:
        twins.subject.run(f"ALTER TABLE t SET {options}")
    else:
        twins.subject.run("ALTER TABLE t SET ACCESS METHOD heap")
        twins.run("SELECT t::text FROM t")
        twins.subject.run(f"ALTER TABLE t SET ACCESS METHOD hudimerge, SET {options}")


def detach_and_attach(twins):
    if twins.shape.partitioned:
        twins.run("ALTER TABLE t DETACH PARTITION t1")
        twins.run("SELECT t1::text FROM t1")
        twins.run("ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 3, REMAINDER 1)")


DDL = {toggle_index: 5, add_column: 3, alter_added_column: 3, retype: 3, rename_and_back: 1,
       change_key: 1.5, validate_constraint: 2, maintain: 4, truncate: 0.7, copy_table: 1,
       toggle_trigger: 2, change_rule: 2, detach_and_attach: 1}
