"""Damage to a run's page, which the server's own checksums are not there to notice."""
import random

import psycopg
import pytest

from support.runs import PAGE, PAGE_HEADER, Table
from support.seeds import seeds, steps

STAMP = 32
NO_CACHE = {"shared_buffers": "256kB", "autovacuum": "off"}
READS = ["TABLE t ORDER BY id", "SELECT * FROM t WHERE id IN (7, 77, 300, 1200) ORDER BY id",
         "SELECT * FROM t WHERE ts = 3 ORDER BY id"]


@pytest.fixture
def table(start_server):
    table = Table(start_server(**NO_CACHE)).fill()
    table.vacuum_until(table.has_only_live_runs)
    table.db.run("CREATE EXTENSION pg_prewarm")
    table.db.run("CREATE TABLE evicts AS SELECT generate_series(1, 30000)")
    table.server.stop().run("pg_checksums", "--no-sync", "--disable", table.server.data)
    table.db = table.server.start().session()
    return table


def overwrite(table, block, page):
    """Change the file, and push the block out of the buffers."""
    with open(table.file(), "r+b") as file:
        file.seek(block * PAGE)
        file.write(page)
    table.db.run("SELECT pg_prewarm('evicts') FROM generate_series(1, 2)")


def damage(rng, page, others):
    kind = rng.choice(["checksum", "stamp", "node", "byte", "stretch", "zeroes", "misplaced"])
    if kind in ("zeroes", "misplaced"):
        return bytes(PAGE) if kind == "zeroes" else rng.choice([p for p in others if p != page])
    data = PAGE_HEADER + STAMP
    at = rng.randrange(*{"checksum": (PAGE_HEADER, PAGE_HEADER + 4), "stamp": (PAGE_HEADER, data),
                         "node": (data, data + 16)}.get(kind, (data, PAGE)))
    end = min(at + (512 if kind == "stretch" else 1), PAGE)
    return page[:at] + bytes(byte ^ rng.randint(1, 255) for byte in page[at:end]) + page[end:]


@pytest.mark.parametrize("seed", seeds(1))
def test_random_damage(table, seed):
    """VACUUM must leave the page as it is, so that putting the bytes back mends the table."""
    rng, blocks, sound = random.Random(seed), table.run_blocks(), table.file().read_bytes()
    pages = {block: sound[block * PAGE:(block + 1) * PAGE] for block in blocks}
    rows = [table.db.rows(query) for query in READS]
    noticed = 0
    for _ in range(steps(40)):
        block = rng.choice(blocks)
        overwrite(table, block, page := damage(rng, pages[block], list(pages.values())))

        # A backend verifies each page once, so this takes a new one.
        with table.server.session() as db:
            for query, want in zip(READS, rows):
                try:
                    assert db.rows(query) == want
                except psycopg.errors.DataCorrupted as error:
                    assert 'table "t"' in str(error)
                    noticed += 1
            assert db.rows("SELECT FROM hudimerge.verify('t')")
            if any(page):
                db.run("VACUUM t")
                assert table.run_blocks() == blocks
        overwrite(table, block, pages[block])
    assert noticed
    table.check_to_the_end()


def test_a_page_with_a_damaged_header_is_not_taken_for_empty(table):
    block = table.run_blocks()[-1]
    assert block == table.blocks() - 1
    sound = table.file().read_bytes()[block * PAGE:]
    overwrite(table, block, sound[:16] + bytes([PAGE_HEADER + 8]) + sound[17:])
    assert table.db.rows("SELECT FROM hudimerge.verify('t')")
    table.db.run("VACUUM t")
    assert table.blocks() == block + 1
    table.send(1, 3000)
    overwrite(table, block, sound)
    table.check_to_the_end()


def test_the_servers_own_error_names_the_table(table):
    overwrite(table, table.run_blocks()[0], b"\xff" * PAGE)
    with pytest.raises(psycopg.errors.DataCorrupted, match='(?s)invalid page.*table "t"'):
        table.db.run("SET enable_seqscan = off; TABLE t ORDER BY id")


def test_a_damaged_table_can_be_emptied(table):
    overwrite(table, table.run_blocks()[0], bytes(PAGE))
    for statement in "SELECT hudimerge.compact('t')", "VACUUM FULL t":
        assert table.db.sqlstate(statement) == "XX001"
    table.db.run("TRUNCATE t")
    table.rows.clear()
    table.fill().check_to_the_end()
