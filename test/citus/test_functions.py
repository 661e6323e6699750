"""The functions, called on the coordinator, do what they do on a local table."""
import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.session import literal, values, wait_until

PLACEHOLDER = "__debezium_unavailable_value"


@pytest.fixture(params=["distributed", "partitioned", "reference"])
def filled(cluster, request):
    cluster.create(partitioned=request.param == "partitioned")
    cluster.fresh("SELECT create_reference_table('t')" if request.param == "reference"
                  else "SELECT create_distributed_table('t', 'k')")
    cluster.fill()
    return cluster


def test_delete_event_and_forget(filled):
    for key in range(0, 70, 7):
        filled.both(f"""SELECT hudimerge.delete_event('{{t}}', '{{"k": {key}, "ts": 700}}')""")
        filled.both(f"""SELECT hudimerge.forget('{{t}}', '{{"k": {key + 1}}}')""")
    filled.assert_nothing_lost()


@pytest.mark.parametrize("type_, prefix", [("varchar(9)", ""), ("code", ""), ("cidr", "10.0.0.")])
def test_a_key_whose_type_borrows_its_equality(cluster, type_, prefix):
    db = cluster.db
    db.run("DROP DOMAIN IF EXISTS code")
    db.run("CREATE DOMAIN code AS int")
    db.run(f"CREATE TABLE t (k {type_} PRIMARY KEY, ts int) USING hudimerge WITH (ordering = ts)")
    deletion = f"""SELECT hudimerge.delete_event('t', '{{"k": "{prefix}%d", "ts": 5}}')"""
    db.run(deletion % 1)
    cluster.distribute()
    db.run(deletion % 2)
    db.run(f"INSERT INTO t SELECT ('{prefix}' || n)::{type_}, n FROM generate_series(1, 3) n")
    assert db.rows("SELECT ts FROM t") == [(3,)]


def test_arguments_are_read_under_the_callers_settings(cluster):
    db = cluster.db
    db.run("CREATE TABLE t (k date, j jsonb, a int[], ts timestamptz, PRIMARY KEY (k, j, a)) "
           "USING hudimerge WITH (ordering = ts)")
    cluster.distribute()
    db.run("SET timezone = 'Asia/Tokyo'; SET datestyle = 'ISO, DMY'")
    key = '"j": {"x": "y"}, "a": [1], "k": '
    db.run(f"""SELECT hudimerge.delete_event('t', '{{{key} "1/2/2030", "ts": "1/1/2030 12:00"}}');
               SELECT hudimerge.truncate_event('t', '{{"ts": "1/1/2030 10:00"}}')""")
    db.run("""INSERT INTO t SELECT make_date(2030, 2, n), '{"x": "y"}', '{1}', '2030-01-01 11:00'
              FROM generate_series(1, 4) n""")
    assert db.value(f"""SELECT hudimerge.forget('t', '{{{key} "3/2/2030"}}')""")
    assert db.rows("SELECT k::text FROM t ORDER BY k") == [("2030-02-02",), ("2030-02-04",)]


def test_calls_are_part_of_the_transaction(filled):
    filled.db.run("BEGIN")
    filled.db.run("""SELECT hudimerge.delete_event('t', '{"k": 1, "ts": 5000}')""")
    filled.db.run("""SELECT hudimerge.truncate_event('t', '{"ts": 5000}')""")
    assert filled.db.rows("TABLE t") == []
    filled.db.run("ROLLBACK")
    filled.assert_nothing_lost()


def test_upsert(filled):
    filled.db.run("CREATE TABLE landed (k int, p int, ts int, a text, b text, gone boolean);"
                  f"INSERT INTO landed VALUES {values(filled.records(300))}")
    [counts] = filled.both("SELECT * FROM hudimerge.upsert('{t}', 'landed')")
    assert all(counts)

    filled.db.run("ALTER TABLE landed DROP b; UPDATE landed SET ts = ts + 300")
    filled.both("SELECT * FROM hudimerge.upsert('{t}', 'landed')")
    filled.assert_nothing_lost()


def test_rejected_records(cluster):
    db = cluster.create()
    cluster.distribute()
    cluster.both("ALTER TABLE {t} ADD CHECK (a <> 'bad')")
    db.run("CREATE TABLE landed AS SELECT n AS k, 0 AS p, 1 AS ts, "
           "CASE n % 10 WHEN 0 THEN 'bad' ELSE 'good' END AS a FROM generate_series(1, 30) n")
    upsert = """SELECT inserted FROM hudimerge.upsert('{t}', 'landed', '{"on_error": "reject"}')"""
    assert cluster.both(upsert) == [(27,)]
    for call in "alter_distributed_table('t', shard_count => 2)", "undistribute_table('t')":
        db.run(f"SELECT {call}")
        rejected = cluster.both("SELECT record::text, sqlstate FROM hudimerge.rejected('{t}')")
        assert len(rejected) == 3


def change(op, lsn, after=None, before=None):
    return {"op": op, "after": after, "before": before,
            "source": {"connector": "postgresql", "schema": "public", "table": "s", "lsn": lsn}}


@pytest.mark.parametrize("mode", ["create_distributed_table('t', 'k')",
                                  "create_reference_table('t')"])
def test_change_streams(cluster, mode):
    cluster.both("CREATE TABLE {t} (k int PRIMARY KEY, a text CHECK (a <> 'bad'), b text, "
                 "lsn bigint) USING hudimerge WITH (ordering = lsn)")
    cluster.fresh(f"SELECT {mode}")
    messages = [change("c", 10 + k, {"k": k, "a": f"a'\"{k}", "b": f"b{k}"}) for k in range(20)]
    messages += [change("t", 12), change("d", 40, before={"k": 5}), None,
                 change("u", 41, {"k": 6, "a": "new", "b": PLACEHOLDER}),
                 change("u", 42, {"k": 7, "a": "bad", "b": "b"}),
                 change("u", 43, {"k": 8, "a": None, "b": "b", "c": 1})]
    for k in range(10, 15):
        messages += [change("d", 50 + k, before={"k": k}),
                     change("c", 50 + k, {"k": k + 100, "a": "moved", "b": PLACEHOLDER})]
    options = literal(json.dumps({"format": "debezium", "on_error": "reject",
                                  "on_new_column": "add"}))
    cluster.db.run("CREATE TABLE inbox AS SELECT jsonb_array_elements("
                   f"{literal(json.dumps(messages))}) AS message")

    assert cluster.both(f"SELECT * FROM hudimerge.apply_changes('{{t}}', 'inbox', {options})"
                        ) == [(34, 1, 1)]
    assert cluster.db.rows("SELECT b FROM t WHERE k IN (6, 112) ORDER BY k") == [("b6",), ("b12",)]
    cluster.assert_like_twin()
    cluster.both(f"SELECT * FROM hudimerge.apply_messages('{{t}}', "
                 f"{literal(json.dumps(messages))}, {options})")
    cluster.assert_like_twin()


@pytest.mark.parametrize("on_error", ["fail", "reject"])
def test_a_batch_is_not_sent_to_half_of_a_split_shard(cluster, on_error):
    db = cluster.db
    db.run("CREATE TABLE t (k int PRIMARY KEY, lsn bigint) USING hudimerge WITH (ordering = lsn)")
    db.run("SELECT create_distributed_table('t', 'k', shard_count => 1)")
    messages = [change("c", 1, {"k": k}) for k in range(20)]
    db.run("CREATE TABLE inbox AS SELECT jsonb_array_elements("
           f"{literal(json.dumps(messages))}) AS message")
    options = literal(json.dumps({"format": "debezium", "on_error": on_error}))
    call = f"SELECT hudimerge.apply_changes('t', 'inbox', {options})"
    sender = cluster.coordinator.session()
    db.run("BEGIN")
    db.run(cluster.split_of(1, "block_writes"))
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(sender.sqlstate, call)
        wait_until(lambda: db.rows("SELECT FROM pg_locks WHERE NOT granted"), "the batch waits")
        db.run("COMMIT")
        assert outcome.result() == "40001"
    sender.run(call)
    assert db.value("SELECT count(*) FROM t") == 20


def test_status_and_compaction(cluster):
    db = cluster.create()
    cluster.distribute()
    for k in range(20):
        db.run(f"INSERT INTO t VALUES ({k}, 0, 1, 'a', 'b', {k < 5})")
    assert db.rows("SELECT pending_records, tombstones, last_compaction FROM hudimerge.tables "
                   "WHERE table_name = 't'::regclass") == [(20, 5, None)]
    assert db.value("SELECT count(*) FROM hudimerge.read_optimized(NULL::t)") == 0
    assert db.value("SELECT hudimerge.compaction_due('t')") is False
    db.merge_runs("t")
    assert db.compact("t") == 20
    assert db.status("t", "pending_records") == 0
    assert db.status("t", "last_compaction") is not None
    assert db.value("SELECT count(*) FROM hudimerge.read_optimized(NULL::t)") == 15
    assert db.value("SELECT total_bytes FROM hudimerge.table_size('t')") > 4 * 8192
    assert db.rows("SELECT * FROM hudimerge.repair('t')") == []
    db.run("SELECT hudimerge.reset_counters('t')")
    assert not db.status("t", "records_received")
    assert len(db.rows("SELECT * FROM hudimerge.tables")) == 2


def test_a_wait_to_prepare_has_an_end(cluster):
    db = cluster.create()
    cluster.distribute()
    db.run("INSERT INTO t SELECT n, 0, 1 FROM generate_series(0, 19) n")
    holder = cluster.coordinator.session()
    holder.run("BEGIN; UPDATE t SET a = 'held'")
    again = f"INSERT INTO t (k, p, ts) VALUES {values((k, 0, 2) for k in range(20))}"
    assert db.sqlstate(again) == "55P03"
    holder.run("COMMIT")
    db.run(again)
    assert db.value("SELECT min(ts) FROM t") == 2


def test_from_a_worker(cluster):
    cluster.create()
    cluster.distribute()
    worker = cluster.workers[0].session()
    for key in range(8):
        worker.run(f"""SELECT hudimerge.delete_event('t', '{{"k": {key}, "ts": 1}}')""")
    assert worker.status("t", "tombstones") == cluster.db.status("t", "tombstones") == 8


def test_a_new_rule_reaches_every_shard(filled):
    for alteration in ("SET (on_tie = first, table_type = cow)", "RESET (table_type)",
                       "ALTER ts TYPE bigint", "RENAME b TO c", "RENAME c TO b",
                       "SET (compact_after = '1 hour')", "SET (base_layout = sorted)"):
        with filled.coordinator.session() as db:
            db.run(f"ALTER TABLE t {alteration}")
            db.run(f"ALTER TABLE twin {alteration}")
        wanted = filled.db.value("SELECT hudimerge.options('twin')::text")
        assert filled.db.rows("""
            SELECT result FROM run_command_on_placements('t', 'SELECT hudimerge.options(%L)')
            UNION SELECT result FROM run_command_on_all_nodes($$SELECT hudimerge.options('t')$$)
            """) == [(wanted,)], alteration
    filled.assert_nothing_lost()


@pytest.mark.parametrize("call", [
    "timeline('t')", "current_instant('t')", "versions('t', '{\"k\": 1}')", "as_of(NULL::t, 1)",
    "changes(NULL::t, 1)", "cdc('t', 1)", "row_history(NULL::t)", "create_savepoint('t', 's')",
    "restore('t', 1)", "revert('t', 1)", "convert('t')"])
def test_instants_are_refused_by_name(cluster, call):
    db = cluster.create(history_retention="1 day")
    cluster.distribute()
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=call.split("(")[0] + r"\(\)"):
        db.run(f"SELECT * FROM hudimerge.{call}")


def test_unlisted_columns(cluster):
    db = cluster.create(partial_update="ignore_unlisted")
    cluster.distribute()
    db.run("INSERT INTO t VALUES (1, 0, 1, 'a', 'b', false)")
    db.run("INSERT INTO t (k, p, ts, a) VALUES (1, 0, 2, NULL)")
    for session in db, cluster.coordinator.session():
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            session.copy_in("t (k, p, ts)", [(1, 0, 3)])
    assert db.sqlstate("ALTER TABLE t ALTER b SET DEFAULT 'x'") == "0A000"
    db.run("CREATE DOMAIN plan AS text DEFAULT 'free'")
    assert db.sqlstate("ALTER TABLE t ADD c plan") == "0A000"
    assert db.rows("SELECT ts, a, b FROM t") == [(2, None, "b")]


@pytest.mark.parametrize("statement", [
    "{insert} (1, DEFAULT, 0, 2)", "{insert} (1, DEFAULT, 0, 2), (2, DEFAULT, 0, 2)",
    "WITH sent AS ({insert} (1, DEFAULT, 0, 2) RETURNING k) TABLE sent"])
def test_default_is_a_listed_value(cluster, statement):
    db = cluster.create(partial_update="ignore_unlisted")
    cluster.distribute()
    db.run("INSERT INTO t VALUES (1, 0, 1, 'a', 'b', false)")
    cluster.fresh(statement.format(insert="INSERT INTO t (k, a, p, ts) VALUES"))
    assert db.rows("SELECT ts, a, b FROM t WHERE k = 1") == [(2, None, "b")]


def test_rights(cluster):
    db = cluster.create()
    cluster.fill()
    db.run("CREATE ROLE owner LOGIN; CREATE ROLE reader LOGIN; ALTER TABLE t OWNER TO owner;"
           "GRANT CREATE ON SCHEMA public TO owner")
    owner, reader = (cluster.coordinator.session(user=user) for user in ("owner", "reader"))
    owner.run("SELECT create_distributed_table('t', 'k')")
    owner.run(cluster.move_of(1, "block_writes"))
    owner.run("SELECT alter_distributed_table('t', shard_count => 2)")
    cluster.assert_nothing_lost()

    assert reader.status("t", "pending_records") is None
    assert reader.sqlstate("SELECT hudimerge.tombstones('t')") == "42501"
    owner.run("GRANT SELECT ON t TO reader")
    assert reader.status("t", "tombstones") == db.status("twin", "tombstones")
    for call in ("compact('t')", """delete_event('t', '{"k": 1, "ts": 1}')""", "clear_marks('t')",
                 "take_changes('t', '{}')",
                 "on_shard(k, 'SELECT hudimerge.clear_marks(%L)', '{}') FROM t"):
        assert reader.sqlstate(f"SELECT hudimerge.{call}") == "42501"


def test_on_shard_deletes_nothing_where_it_is_not_replaced(cluster):
    db = cluster.create()
    db.run("INSERT INTO twin VALUES (1, 0, 1, 'a', 'b', false)")
    assert db.sqlstate("DELETE FROM twin RETURNING k, hudimerge.on_shard(k, '', '{}')") == "55000"
    assert db.value("SELECT count(*) FROM twin") == 1
