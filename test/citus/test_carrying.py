"""Tombstones, column versions and floors go wherever Citus puts the rows."""
import pytest

from support.server import Server

MODES = ["block_writes", "force_logical"]
partitioned_or_not = pytest.mark.parametrize("partitioned", [False, True])


@partitioned_or_not
def test_distributing_and_undistributing(cluster, partitioned):
    cluster.create(partitioned)
    cluster.fill()
    cluster.distribute()
    cluster.db.run("SELECT truncate_local_data_after_distributing_table('t')")
    cluster.assert_nothing_lost()
    cluster.fresh("SELECT alter_distributed_table('t', shard_count => 3)")
    cluster.assert_nothing_lost()
    cluster.fresh("SELECT undistribute_table('t')")
    cluster.assert_nothing_lost()


@pytest.mark.parametrize("statements", [
    "BEGIN; SELECT create_distributed_table('t', 'k'); {late}; COMMIT",
    "DO $$ BEGIN PERFORM create_distributed_table('t', 'k');"
    " PERFORM truncate_local_data_after_distributing_table('t'); {late}; END $$",
    "SELECT create_distributed_table('t', 'k'),"
    " truncate_local_data_after_distributing_table('t'); {late}",
    "BEGIN; SAVEPOINT s; SELECT create_distributed_table('t', 'k'); ROLLBACK TO s; {late}; COMMIT"])
def test_marks_are_there_for_the_next_statement(cluster, statements):
    db = cluster.create()
    db.run("INSERT INTO t VALUES (1, 0, 9, NULL, NULL, true)")
    cluster.fresh(statements.format(late="INSERT INTO t VALUES (1, 0, 3, 'late', NULL, false)"))
    assert db.rows("TABLE t") == []


@partitioned_or_not
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("operation", ["move_of", "split_of"])
def test_moves_and_splits(cluster, operation, mode, partitioned):
    cluster.create(partitioned)
    cluster.distribute()
    cluster.fill()
    cluster.fresh(getattr(cluster, operation)(1, mode))
    cluster.assert_nothing_lost()


@partitioned_or_not
@pytest.mark.parametrize("mode", MODES)
def test_a_split_leaves_no_row_on_the_wrong_shard(cluster, mode, partitioned):
    db = cluster.db
    db.run("CREATE TABLE t (junk int, k int PRIMARY KEY, a int) "
           f"{'PARTITION BY RANGE (k)' if partitioned else ''} USING hudimerge")
    if partitioned:
        db.run("CREATE TABLE t_all PARTITION OF t DEFAULT")
    db.run("SELECT create_distributed_table('t', 'k', shard_count => 1)")
    db.run("ALTER TABLE t DROP junk")
    records = "INSERT INTO t SELECT n, n + 1 FROM generate_series(1, 30) n"
    db.run(records)
    assert db.sqlstate(cluster.split_of(1, mode)) in (None, "0A000")
    db.run(records)
    assert db.value("SELECT count(*) FROM t") == 30

    db.run("SELECT alter_distributed_table('t', shard_count => 3)")
    db.run(cluster.split_of(1, mode))
    db.run(records)
    assert db.value("SELECT count(*) FROM t") == 30


def test_two_moves_in_a_transaction(cluster):
    db = cluster.create()
    cluster.distribute()
    cluster.fill()
    db.run("BEGIN")
    db.run(cluster.move_of(1, "block_writes"))
    db.run(cluster.move_of(2, "block_writes"))
    db.run("COMMIT")
    cluster.assert_nothing_lost()


@pytest.mark.parametrize("rebalance", [
    "SELECT rebalance_table_shards('t', rebalance_strategy => 'by_shard_count')",
    "SELECT citus_rebalance_start(rebalance_strategy => 'by_shard_count')"])
def test_rebalancer(cluster, rebalance):
    db = cluster.create()
    cluster.distribute()
    cluster.fill()
    worker = f"'{cluster.workers[0].home}', 5432"
    nodes = "SELECT count(DISTINCT nodename) FROM citus_shards WHERE table_name = 't'::regclass"
    db.run(f"SELECT citus_drain_node({worker}, 'block_writes')")
    assert db.value(nodes) == 1
    db.run(f"SELECT citus_set_node_property({worker}, 'shouldhaveshards', true)")
    db.run(rebalance)
    db.run("SELECT citus_rebalance_wait()")
    assert db.value(nodes) == 2
    cluster.assert_nothing_lost()


def test_reference_table(cluster):
    db = cluster.create()
    cluster.fill()
    cluster.fresh("SELECT create_reference_table('t')")
    cluster.assert_nothing_lost()
    cluster.both("""SELECT hudimerge.delete_event('{t}', '{"k": 1, "ts": 2000}')""")

    with Server() as node:
        node.initdb().configure(shared_preload_libraries="citus",
                                **{"citus.local_hostname": node.home})
        node.start().session().run("CREATE EXTENSION citus")
        db.run(f"SELECT citus_add_node('{node.home}', 5432)")
        try:
            db.run("SELECT replicate_reference_tables('block_writes')")
            cluster.send()
            contents = """SELECT concat(
                (SELECT md5(array_agg(r ORDER BY k)::text) FROM %1$s r),
                (SELECT md5(array_agg(r ORDER BY r)::text) FROM hudimerge.tombstones(%1$L) r))"""
            wanted = db.value(db.value(f"SELECT format($${contents}$$, 'twin')"))
            assert db.rows(f"SELECT result FROM run_command_on_placements('t', $${contents}$$)"
                           ) == [(wanted,)] * 4
        finally:
            db.run(f"SELECT citus_remove_node('{node.home}', 5432)")
    cluster.fresh("SELECT undistribute_table('t')")
    cluster.assert_nothing_lost()


def test_a_worker_that_gets_the_metadata_again_changes_nothing(cluster):
    db = cluster.create()
    cluster.distribute()
    cluster.fill()
    for function in "stop_metadata_sync_to_node", "start_metadata_sync_to_node":
        db.run(f"SELECT {function}('{cluster.workers[0].home}', 5432)")
    cluster.assert_nothing_lost()


def test_attaching_a_local_table_distributes_it(cluster):
    db = cluster.db
    rule = "USING hudimerge WITH (ordering = ts, delete_column = gone)"
    columns = "k int, p int, ts int, gone boolean, PRIMARY KEY (k, p)"
    db.run(f"CREATE TABLE t ({columns}) PARTITION BY LIST (p) {rule}")
    db.run(f"CREATE TABLE t_1 ({columns}) {rule}; INSERT INTO t_1 VALUES (1, 1, 9, true)")
    cluster.distribute()
    cluster.fresh("ALTER TABLE t ATTACH PARTITION t_1 FOR VALUES IN (1)")
    db.run("CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2)")
    db.run("INSERT INTO t VALUES (1, 1, 3, false), (1, 2, 5, false), (1, 2, 4, false)")
    assert db.rows("TABLE t") == [(1, 2, 5, False)]


@pytest.mark.parametrize("more_columns, options", [
    (", omits text[]", {"partial_update": None, "missing_column": "omits"}),
    (", omits text[]", {"partial_update": "ignore_defaults"}),
    (", omits text[]", {"delete_column": None, "column_merge": "a: first, p: sum"}),
    (", omits text[]", {"delete_column": None, "ordering": None, "on_tie": "first"})])
def test_rows_are_not_changed_by_being_copied(cluster, more_columns, options):
    db = cluster.create(more_columns=more_columns, **options)
    cluster.send()
    cluster.both("INSERT INTO {t} SELECT k, p, ts + 1, 'x', 'y', false, '{a}' FROM twin")
    before = db.rows("SELECT t::text FROM t ORDER BY k")
    for statement in ("SELECT create_distributed_table('t', 'k')",
                      cluster.move_of(1, "force_logical"), "SELECT undistribute_table('t')"):
        cluster.fresh(statement)
        assert db.rows("SELECT t::text FROM t ORDER BY k") == before, statement
    cluster.send()
    cluster.both("SELECT k, p, ts, a, b FROM {t}")


@pytest.mark.parametrize("ordering", ["ts", None])
def test_a_row_whose_delete_column_is_set_is_not_lost(cluster, ordering):
    db = cluster.create(ordering=ordering)
    cluster.send()
    marking = "UPDATE {t} SET gone = true"
    cluster.both(marking)
    assert db.sqlstate("SELECT create_distributed_table('t', 'k')") == "0A000"
    cluster.both("UPDATE {t} SET gone = false")
    cluster.distribute()
    db.run(cluster.split_of(1, "force_logical"))
    cluster.both(marking)
    assert db.sqlstate(cluster.move_of(1, "force_logical")) == "0A000"
    cluster.assert_like_twin()
    db.run(cluster.move_of(1, "block_writes"))
    cluster.assert_like_twin()


def test_a_group_without_an_ordering_value_is_not_lost(cluster):
    db = cluster.create(more_columns=", c json DEFAULT '[1]', at int", delete_column=None,
                        column_groups="at: a, c")
    cluster.send()
    setting = "UPDATE {t} SET a = 'set'"
    cluster.both(setting)
    assert db.sqlstate("SELECT create_distributed_table('t', 'k')") == "0A000"
    cluster.both("UPDATE {t} SET a = NULL")
    cluster.distribute()
    db.run(cluster.move_of(1, "force_logical"))
    cluster.both(setting)
    assert db.sqlstate(cluster.move_of(1, "force_logical")) == "0A000"
    db.run(cluster.split_of(1, "block_writes"))
    db.run("SELECT alter_distributed_table('t', shard_count => 2)")
    cluster.both("SELECT t::text FROM {t} t")


def test_merge_function(cluster):
    cluster.db.run("CREATE FUNCTION older(a anyelement, b anyelement) RETURNS anyelement "
                   "LANGUAGE sql IMMUTABLE AS 'SELECT a'")
    cluster.create(ordering=None, delete_column=None, partial_update=None)
    cluster.send()
    cluster.distribute()
    cluster.both("ALTER TABLE {t} SET (merge_function = older)")
    cluster.fresh(cluster.move_of(1, "block_writes"))
    cluster.send()
    cluster.assert_like_twin()


def test_awkward_names_types_and_styles(cluster):
    db = cluster.db
    name = '"' + "A %s é" * 8 + '"'
    db.run(f"""
        CREATE TABLE {name} (junk int, "k %" text, d date, ts timestamptz, gone boolean,
                             PRIMARY KEY (d, "k %"))
            USING hudimerge WITH (ordering = ts, delete_column = gone);
        ALTER TABLE {name} DROP junk""")
    records = f"""INSERT INTO {name} SELECT E'\\\\''"{{' || n, '2020-01-02', '2021-03-%s', %s
                  FROM generate_series(1, 30000) n"""
    db.run(records.replace("%s', %s", "04', true"))
    db.run("SET datestyle = 'SQL, DMY'")
    db.run(f"SELECT create_distributed_table('{name}', 'k %', shard_count => 1)")
    db.run(cluster.split_of("'1'", "block_writes").replace("'t'", f"'{name}'"))
    db.run(f"SELECT undistribute_table('{name}')")
    db.run(records.replace("%s', %s", "03', false"))
    assert db.value(f"SELECT count(*) FROM {name}") == 0


def test_dump_and_restore(cluster, tmp_path):
    db = cluster.create(partial_update=None)
    cluster.distribute()
    cluster.fill()
    cluster.coordinator.run("pg_dump", "--data-only", "-t", "t", "-t", "hudimerge.dumped_marks",
                            "-f", tmp_path / "dump")
    db.run("TRUNCATE t")
    assert db.value("SELECT count(*) FROM hudimerge.tombstones('t')") == 0
    cluster.coordinator.run("psql", "-v", "ON_ERROR_STOP=1", "-f", tmp_path / "dump")
    cluster.assert_nothing_lost()


@pytest.mark.parametrize("statement", [
    "SELECT create_distributed_table_concurrently('t', 'k')",
    "SELECT citus_add_local_table_to_metadata('t')",
    "SELECT create_distributed_table('t', 'p')"])
def test_what_cannot_be_made_safe_is_refused(cluster, statement):
    db = cluster.create(partitioned=True)
    cluster.fill()
    assert cluster.coordinator.session().sqlstate(statement) == "0A000"
    assert db.value("SELECT count(*) FROM pg_dist_partition") == 0
    cluster.assert_nothing_lost()
