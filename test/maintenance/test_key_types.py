"""The key comes to sort or hash differently.  What mends a heap must mend the table."""
import pytest

import tables
from support.waiting import old_snapshot

WORD = {"key": "'k' || g * g"}


@pytest.mark.parametrize("key_type, before, after", [
    ("code", "(g, 1)::code", "(g, 1, NULL)::code"),
    ("code[]", "ARRAY[(g, 1)::code]", "ARRAY[(g, 1, NULL)::code]"),
], ids=["composite", "array"])
@pytest.mark.parametrize("attribute", ["int", "money"])  # which has no hash function
def test_a_composite_gains_an_attribute(database, db, key_type, before, after, attribute):
    db.run("CREATE TYPE code AS (x int, y int)")
    tables.create(db, key=key_type)
    tables.fill(db, key=before)
    db.run(f"ALTER TYPE code ADD ATTRIBUTE z {attribute}")
    tables.assert_remembers(database.session(), key=after)


def test_an_older_snapshot_is_told_to_retry(database, db):
    db.run("CREATE TYPE code AS (x int, y int)")
    tables.create(db, key="code")
    tables.fill(db, key="(g, 1)::code")
    reader = old_snapshot(database.session())
    db.run("ALTER TYPE code ADD ATTRIBUTE z int")
    assert reader.sqlstate("SELECT count(*) FROM t") == "40001"


def test_a_type_gains_a_hash_operator_class(database, db):
    tables.create(db, key="money")
    tables.fill(db, key="g::money")
    db.run("""
        CREATE FUNCTION hash_money(money) RETURNS int IMMUTABLE LANGUAGE internal AS 'hashint8';
        CREATE FUNCTION hash_money(money, int8) RETURNS int8 IMMUTABLE LANGUAGE internal
            AS 'hashint8extended';
        CREATE OPERATOR CLASS money_hash DEFAULT FOR TYPE money USING hash AS
            OPERATOR 1 =, FUNCTION 1 hash_money(money), FUNCTION 2 hash_money(money, int8)""")
    tables.assert_remembers(database.session(), key="g::money")


def upgrade_collation(database, db):
    """Has digits sort by their value from now on, as if the library had changed."""
    if db.sqlstate("CREATE COLLATION words (provider = icu, locale = 'und')"):
        pytest.skip("needs ICU")
    tables.create(db, key="text COLLATE words")
    tables.fill(db, **WORD)
    locale = "colllocale" if db.version >= 17 else "colliculocale"
    db.run(f"UPDATE pg_collation SET {locale} = 'und-u-kn-true' WHERE collname = 'words'")
    return database.session()


@pytest.mark.parametrize("command", [
    "REINDEX TABLE t", "REINDEX INDEX t_pkey", "REINDEX TABLE CONCURRENTLY t",
    "REINDEX SCHEMA public", "BEGIN; REINDEX TABLE t",
    "BEGIN; REINDEX TABLE t; SAVEPOINT s; SELECT; ROLLBACK TO s"])
def test_reindex_mends_a_collation_upgrade(database, db, command):
    db = upgrade_collation(database, db)
    assert db.rows("SELECT * FROM hudimerge.verify('t')")
    db.run(command)
    tables.assert_remembers(db, **WORD)
