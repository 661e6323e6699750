"""docs/examples/follow_slot.py, between two databases."""
import subprocess
import sys
from pathlib import Path

import pytest

from support.fixtures import Database
from support.session import assert_same_rows, wait_until

EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "follow_slot.py"


class Link:
    def __init__(self, source, slot):
        self.slot, self.databases = slot, (source, Database(source.server))
        self.source, self.target = (database.session() for database in self.databases)
        self.source.run("""CREATE TABLE s (id int PRIMARY KEY, note text, body text);
                           ALTER TABLE s ALTER body SET STORAGE external;
                           CREATE TABLE other (id int)""")
        self.target.run("""CREATE TABLE t (id int PRIMARY KEY, note text, body text, lsn pg_lsn)
                           USING hudimerge WITH (ordering = 'lsn', history_retention = '1 day')""")
        self.followers = []

    def start(self, *arguments, slot=None):
        source, target = (each.server.conninfo(each.name) for each in self.databases)
        self.followers.append(subprocess.Popen(
            [sys.executable, EXAMPLE, source, slot or self.slot, "public.s", target, "t",
             *arguments], stderr=subprocess.PIPE, text=True))
        return self.followers[-1]

    def catch_up(self, slot=None):
        follower = self.start("--once", slot=slot)
        assert follower.communicate(timeout=60)[1] == "" and follower.returncode == 0
        query = "SELECT id, note, md5(body) FROM "
        assert_same_rows(self.target.rows(query + "t"), self.source.rows(query + "s"), "t")

    def position(self):
        return self.source.value(f"""SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots
                                     WHERE slot_name = '{self.slot}'""")

    def write(self):
        for statement in [
                r"INSERT INTO s VALUES (1, E'a\\b\t\"c\"\n', repeat('x', 9000)), (2, 'é', NULL)",
                "INSERT INTO other VALUES (1)", "UPDATE s SET id = 3 WHERE id = 1",
                "DELETE FROM s WHERE id = 2"]:
            self.source.run(statement)


@pytest.fixture
def link(database, slot):
    link = Link(database, slot)
    yield link
    for follower in link.followers:
        follower.kill()
        follower.communicate()


def test_it_follows_several_batches_and_an_idle_slot(link):
    link.source.run("INSERT INTO other SELECT generate_series(1, 10000)")
    link.write()
    link.catch_up()

    link.target.run("CREATE TABLE elsewhere ()")
    log_end = link.source.value("SELECT pg_current_wal_flush_lsn() - '0/0'")
    link.catch_up()
    assert link.position() >= log_end


def test_it_resumes_after_being_killed_while_it_applies(link):
    link.write()
    before = link.position()
    with link.databases[1].session() as blocker:
        blocker.run("BEGIN; LOCK t")
        follower = link.start()
        wait_until(lambda: link.target.rows(
            "SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"),
            "the follower waits for the table")
        follower.kill()
        follower.wait()
    assert link.position() == before
    link.catch_up()
    assert link.position() > before


def test_a_commit_that_fails_leaves_the_slot_where_it_was(link):
    link.target.run("""CREATE TABLE ids (id int PRIMARY KEY);
                       ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES ids INITIALLY DEFERRED""")
    link.write()
    before = link.position()
    assert "ForeignKeyViolation" in link.start("--once").communicate(timeout=60)[1]
    assert link.position() == before
    link.target.run("INSERT INTO ids VALUES (1), (2), (3)")
    link.catch_up()


def test_a_batch_that_committed_but_was_not_confirmed_changes_nothing(link):
    link.source.run(f"SELECT pg_copy_logical_replication_slot('{link.slot}', 'unconfirmed')")
    link.write()
    link.catch_up()
    instant = link.target.value("SELECT hudimerge.current_instant('t')")
    link.catch_up(slot="unconfirmed")
    assert link.target.rows(f"SELECT * FROM hudimerge.cdc('t', {instant})") == []
