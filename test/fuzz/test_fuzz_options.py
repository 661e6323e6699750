"""The option, list and marker parsers on mangled input.

Input is accepted or refused with a SQLSTATE that names a cause.  What is refused changes nothing,
and what is accepted reads back as itself.  HUDIMERGE_STEPS sets the number of inputs for each seed.
"""
import json
import random
from collections import Counter

import psycopg
import pytest

from support.seeds import seeds, steps
from support.session import Session, literal

COLUMNS = {
    "id": "int PRIMARY KEY", "ts": "bigint", "TS": "int", "seq": "numeric(5, 1)", "op": "text",
    "gone": "boolean", "flag": "varchar(1)", "day": "date", "doc": "json", "tags": "text[]",
    "omits": "text[]", "two words": "int", "a,b": "int", 'say "hi"': "int", "x:y": "int",
    "desc": "int", "Žlutý": "int", "n" * 63: "int", "_event_lsn": "bigint", "_event_pos": "int",
    "_event_bin_file": "text", "_change_operation_type": "text", "p;q": "int",
    "email": "text NOT NULL UNIQUE",
}
INTEGER_COLUMNS = [name for name, kind in COLUMNS.items() if kind in ("int", "bigint")]
MERGES = ["sum", "min", "max", "first", "last"]

VALUES = {
    "primary_key": ["id"],
    "ordering": ["ts", "ts desc, seq", '"a,b" asc,"two words"', "day", "doc", "desc desc"],
    "preCombineField": ["TS", "žlutý", "n" * 80],
    "merge_mode": ["commit_time", "EVENT_TIME_ORDERING", "custom"],
    "hoodie.table.type": ["cow", "MERGE_ON_READ"],
    "on_tie": ["first", "last"],
    "null_ordering": ["error", "lowest"],
    "on_stale_update": ["apply", "skip", "error"],
    "delete_column": ["gone", "op", "flag", "seq", "day", "tags"],
    "delete_value": ["d", "true", "1.55", "2020-01-01", '{a,"b c"}'],
    "partial_update": ["none", "ignore_nulls", "IGNORE_DEFAULTS", "fill_unavailable",
                       "ignore_unlisted"],
    "unavailable_value": ["", "$1 ~=", "it's"],
    "missing_column": ["omits"],
    "column_merge": ["seq: sum", 'tags:union, "x:y" : max', '"say ""hi""": first'],
    "column_groups": ["seq: op", 'day: doc, tags; "p;q" : "x:y", "a,b";', "doc: flag"],
    "insert_only": ["doc", 'flag, "a,b"', "two words"],
    "merge_key": ["email", "id", "email, ts"],
    "global_key": ["off", "on"],
    "report": ["record", "OUTCOME"],
    "upsert_needs": ["update", "insert"],
    "max_future": ["1 hour", "0"],
    "merge_function": ["newer", "public.newer", '"newer"', "pg_catalog.array_cat"],
    "payload": ["AWSDmsAvroPayload", "FirstValueAvroPayload", "MySqlDebeziumAvroPayload",
                "org.apache.hudi.common.model.debezium.PostgresDebeziumAvroPayload"],
    "tombstone_retention": ["7 days", "P1Y2M", "0"],
    "history_retention": ["1 day"],
    "auto_compact": ["on", "false"],
    "compact_after_records": ["1", "9223372036854775807"],
    "compact_after": ["1 ms", "999 years"],
    "arrival": ["seq"],
    "hoodie.index.type": ["BLOOM"],
}
SPECIFICATIONS = [
    "v1", "v1 ordering=$1,$2:desc not_null~$1", "v1 delete_column=$3 delete_value=$4 on_tie=last",
    "v1 column_merge=$2:sum,$3:max table_type=cow", "v1 compact_after=$5 compact_after_records=9",
    "v1 merge_function=$6", "v1 payload=AWSDmsAvroPayload delete_column~$3 delete_value~$4",
    "v1 unavailable_value=$4 missing_column=$7 partial_update=fill_unavailable",
    "v1 column_groups=$1:orders,$3,$2:orders,$7", "v1 insert_only=$2,$3 report=outcome",
    "v1 merge_key=$1 upsert_needs=insert", "v1 ordering=$1 max_future=$5",
]
ARGUMENTS = [
    "ts", "seq", "op", "'d'::text", "'1 day'::interval",
    "'newer(anyelement, anyelement)'::regprocedure", "omits",
]
OTHER_ARGUMENTS = ["NULL::text", "1", "t", "tableoid", "ts + 1", "'0'::regprocedure", "doc", "'x'"]
FRAGMENTS = [
    *',:;"\' \t\n.$=~\\*-09', '""', ", ", " desc", "%s", "%n", "é", "😀", "\x7f", "$0", "$8", "$-1",
    "9" * 30, "x" * 300, "é" * 40, ",ts" * 40,
]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def mangle(rng, text):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randint(0, len(text))
        end = min(len(text), start + rng.choice([0, 1, 1, 4, len(text)]))
        middle = rng.choice(
            ["", text[start:end] * 2, text[start:end].swapcase(), rng.choice(list(COLUMNS)),
             rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), chr(rng.randint(1, 0x2FF))])
        text = text[:start] + middle + text[end:]
    return text


def sometimes_mangle(rng, text, chance):
    return mangle(rng, text) if rng.random() < chance else text


def random_options(rng):
    names = rng.sample(list(VALUES), rng.choice([1, 1, 2, 3, 6]))
    chance = 0.6 / len(names)
    return {sometimes_mangle(rng, name, chance / 4) or "x":
            sometimes_mangle(rng, rng.choice(VALUES[name]), chance) for name in names}


def option_list(options):
    return ", ".join(f"{quoted(name)} = {literal(value)}" for name, value in options.items())


class Target:
    """The table t, and a count of how statements ended."""

    def __init__(self, db):
        self.db, self.outcomes = db, Counter()
        self.defaults = self.options()

    def options(self):
        return self.db.value("SELECT hudimerge.options('t')")

    def accepts(self, statement):
        try:
            self.db.run(statement)
        except psycopg.Error as error:
            assert error.sqlstate and error.sqlstate[:2] in ("0A", "22", "3F", "42", "54"), (
                f"{error.sqlstate} {error} from: {statement}")
            self.outcomes["refused"] += 1
            return False
        self.outcomes["accepted"] += 1
        return True

    def reset(self):
        names = [name for name in self.options() if name != "primary_key"]
        self.db.run(f"ALTER TABLE t RESET ({', '.join(names)})")
        assert self.options() == self.defaults

    def check_outcome(self, statement):
        """Run it on a table with no options, and leave the table so."""
        if not self.accepts(statement):
            assert self.options() == self.defaults, statement
            return
        shown = self.options()
        self.reset()
        self.db.run(f"ALTER TABLE t SET ({option_list(shown)})")
        assert self.options() == shown, statement
        self.reset()

    def check_both_happened(self):
        assert min(self.outcomes["accepted"], self.outcomes["refused"]) > 0, self.outcomes


@pytest.fixture
def target(scratch_database):
    columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in COLUMNS.items())
    with Session(dbname=scratch_database) as db:
        db.run("SET client_min_messages = warning")
        db.run("DROP TABLE IF EXISTS t")
        db.run("CREATE OR REPLACE FUNCTION newer(anyelement, anyelement) RETURNS anyelement "
               "IMMUTABLE LANGUAGE sql AS 'SELECT $2'")
        db.run(f"CREATE TABLE t ({columns}) USING hudimerge")
        yield Target(db)


@pytest.mark.parametrize("seed", seeds(2))
def test_table_options(target, seed):
    rng = random.Random(seed)
    for _ in range(steps(200)):
        target.check_outcome(f"ALTER TABLE t SET ({option_list(random_options(rng))})")
    target.check_both_happened()
    assert target.db.rows(
        "SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 "
        "AND attnotnull ORDER BY 1") == [("email",), ("id",)]


@pytest.mark.parametrize("seed", seeds(2))
def test_staging_options(target, seed):
    rng = random.Random(seed)
    for _ in range(steps(200) * 5):
        options = random_options(rng)
        if rng.random() < 0.2:
            name = rng.choice(list(options))
            options[name] = rng.choice(
                [None, True, 1e30, -1, [], {}, [[]], [None], options[name].split(",")])
        document = options if rng.random() < 0.98 else rng.choice([[options], "x", 1, None])
        argument = literal(json.dumps(document))
        target.accepts(f"SELECT FROM hudimerge.precombine(NULL::t, {argument})")
    target.check_both_happened()


@pytest.mark.parametrize("seed", seeds(2))
def test_markers(target, seed):
    rng = random.Random(seed)
    for _ in range(steps(200)):
        specification = sometimes_mangle(rng, rng.choice(SPECIFICATIONS), 0.7)
        arguments = [argument if rng.random() < 0.9 else rng.choice(ARGUMENTS + OTHER_ARGUMENTS)
                     for argument in [literal(specification) + "::text", *ARGUMENTS]]
        if target.accepts("ALTER TABLE t ADD CONSTRAINT hudimerge_rule "
                          f"CHECK (true OR hudimerge.rule({', '.join(arguments)}))"):
            target.reset()
        assert target.options() == target.defaults
    target.check_both_happened()


def spelling(rng, name):
    """A way to write a name in a list that must find the same column."""
    if name.isascii() and name.lower() != "ts" and rng.random() < 0.5:
        name = name.upper()
    return quoted(name) if set(name) & set(' ,:"') or rng.random() < 0.3 else name


@pytest.mark.parametrize("seed", seeds(2))
def test_well_formed_lists_mean_what_they_say(target, seed):
    rng = random.Random(seed)

    def space():
        return rng.choice(["", "", " ", "  ", "\t", "\n"])

    def shown(name):
        return quoted(name) if set(name) & set(' ,:"') else name

    for _ in range(steps(200) // 4):
        names = rng.sample(INTEGER_COLUMNS, rng.randint(2, len(INTEGER_COLUMNS)))
        cut = rng.randrange(1, len(names))
        ordering = [(name, rng.choice(["", " asc", " desc", " DESC"])) for name in names[:cut]]
        merges = [(name, rng.choice(MERGES)) for name in names[cut:]]
        written = {
            "ordering": ",".join(
                space() + spelling(rng, name) + space() + way + space() for name, way in ordering),
            "column_merge": ",".join(
                space() + spelling(rng, name) + space() + ":" + space() + how + space()
                for name, how in merges)}

        target.db.run(f"ALTER TABLE t SET ({option_list(written)})")
        options = target.options()
        assert options["ordering"] == ", ".join(
            shown(name) + way.lower().replace(" asc", "") for name, way in ordering), written
        assert options["column_merge"] == ", ".join(
            f"{shown(name)}: {how}" for name, how in merges), written


@pytest.mark.parametrize("seed", seeds(1))
def test_well_formed_groups_mean_what_they_say(target, seed):
    rng = random.Random(seed)

    def written(name):
        space = rng.choice(["", "", " ", "\t", "\n"])
        return space + (quoted(name) if ";" in name else spelling(rng, name)) + space

    def shown(name):
        return quoted(name) if set(name) & set(' ,:;"') else name

    for _ in range(steps(200) // 4):
        names, groups = rng.sample(INTEGER_COLUMNS, rng.randint(2, len(INTEGER_COLUMNS))), []
        while len(names) > 1:
            groups.append([names.pop() for _ in range(rng.randint(2, min(4, len(names))))])
        text = ";".join(written(first) + ":" + ",".join(map(written, others))
                        for first, *others in groups) + rng.choice(["", ";", "; "])

        target.db.run(f"ALTER TABLE t SET (column_groups = {literal(text)})")
        assert target.options()["column_groups"] == "; ".join(
            shown(first) + ": " + ", ".join(map(shown, others)) for first, *others in groups), text
