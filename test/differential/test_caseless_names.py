"""The hash function of type name ignores the collation.  Not in regress, which cannot need ICU."""
import pytest

from support import plans


@pytest.mark.parametrize("declaration, lower, upper", [("name", "'a'", "'A'"),
                                                       ("name[]", "'{a}'", "'{A}'")])
def test_names_that_differ_in_case_are_one_value(script, declaration, lower, upper):
    db = script.session()
    if not db.value("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("needs ICU")
    db.run("CREATE COLLATION IF NOT EXISTS caseless "
           "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    column = f"{declaration} COLLATE caseless"
    db.run(f"CREATE TABLE t (k {column} PRIMARY KEY, v {column}, n int) USING hudimerge "
           "WITH (auto_compact = off); CREATE INDEX ON t (v)")
    db.run(f"INSERT INTO t VALUES ({lower}, {lower}, 0)")
    db.run(f"INSERT INTO t SELECT k, k, 1 FROM (SELECT {upper}::{declaration} UNION ALL "
           f"SELECT replace({lower}, 'a', i::text)::{declaration} FROM generate_series(1, 99) i) "
           "s (k)")
    with db.settings(**plans.INDEX):
        for name in "k", "v":
            assert db.rows(f"SELECT n FROM t WHERE {name} = {lower} COLLATE caseless") == [(1,)]
    assert db.value("SELECT count(*) FROM t") == 100
    db.run("DROP TABLE t")
