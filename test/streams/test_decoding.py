"""Debezium's encodings of values, as its value converters and its manual define them."""
import hashlib
import json
import random
import uuid
from decimal import Decimal

import psycopg
import pytest

from debezium import PLACEHOLDER, applying, b64, change, unscaled, wrapped
from support.session import Session, literal


def plain(kind):
    return {"type": kind}


def named(kind, name, **parameters):
    return {"type": kind, "name": name, "version": 1, "parameters": parameters}


def time(name, kind="int64"):
    return named(kind, "io.debezium.time." + name)


def data(name, kind, **parameters):
    return named(kind, "io.debezium.data." + name, **parameters)


def connect(name, kind, **parameters):
    return named(kind, "org.apache.kafka.connect.data." + name, **parameters)


def decimal(scale):
    return connect("Decimal", "bytes", scale=str(scale))


def array(items):
    return {"type": "array", "items": items}


VARIABLE = data("VariableScaleDecimal", "struct")
JSON = data("Json", "string")
ZONED = time("ZonedTimestamp", "string")
DAY = {"year": 2016, "month": 11, "day": 4}
CLOCK = {"hour": 13, "minute": 51, "second": 30}
POINT_WKB = bytes.fromhex("0101000000000000000000f03f0000000000000040")

# The column's type, the field's schema, its value, and that value as PostgreSQL reads it
SELF_EVIDENT = [
    ("smallint", plain("int16"), -32768, "-32768"),
    ("bigint", plain("int64"), -2**63, str(-2**63)),
    ("real", plain("float"), 3.3, "3.3"),
    ("float8", plain("double"), 1.5e300, "1.5e300"),
    ("float8", plain("double"), "-Infinity", "-Infinity"),
    ("boolean", plain("boolean"), True, "t"),
    ("boolean", plain("int16"), 0, "f"),
    ("text", plain("string"), 'a\\b "c"\n\u00e9\U0001f600', 'a\\b "c"\n\u00e9\U0001f600'),
    ("char(4)", plain("string"), "ab  ", "ab"),
    ("positive", plain("int32"), 5, "5"),
    ("mood", data("Enum", "string", allowed="sad,ok"), "ok", "ok"),
    ("int4range", plain("string"), "[1,5)", "[1,5)"),
    ("uuid", data("Uuid", "string"), "a0eebc99-9c0b-4ef8-BB6D-6bb9bd380a11",
     "a0eebc999c0b4ef8bb6d6bb9bd380a11"),
    ("json", JSON, '{"b": 1,  "a": "\\n"}', '{"b": 1,  "a": "\\n"}'),
    ("jsonb", JSON, '"text"', '"text"'),
    ("jsonb", JSON, "null", "null"),
    ("numeric", VARIABLE, {"scale": 3, "value": unscaled(10111)}, "10.111"),
    ("numeric", VARIABLE, {"scale": -2, "value": unscaled(-12)}, "-1200"),
    ("numeric(9, 4)", plain("string"), "22.2200", "22.22"),
    ("numeric", plain("string"), "NAN", "NaN"),
    ("numeric", plain("string"), "NEGATIVE_INFINITY", "-Infinity"),
    ("numeric", plain("double"), 10.111, "10.111"),
    ("numeric", decimal(2), 1.25, "1.25"),
    ("bytea", plain("bytes"), b64([1, 2, 0, 255]), "\\x010200ff"),
    ("bytea", plain("bytes"), "", ""),
    ("bytea", plain("string"), "-_8=", "\\xfbff"),
    ("bit(1)", plain("boolean"), True, "1"),
    ("bit(2)", data("Bits", "bytes", length="2"), b64([3, 0]), "11"),
    ("bit(12)", data("Bits", "bytes", length="12"), b64([1, 2]), "001000000001"),
    ("bit(3)", data("Bits", "bytes", length="3"), "", "000"),
    ("varbit", data("Bits", "bytes", length="2147483647"), b64([5]), "101"),
    ("date", time("Date", "int32"), 17109, "2016-11-04"),
    ("date", connect("Date", "int32"), -1, "1969-12-31"),
    ("date", time("Date", "int32"), -2147472692, "infinity"),
    ("date", time("Date", "int32"), -2147472691, "-infinity"),
    ("date", time("IsoDate", "string"), "2016-11-04Z", "2016-11-04"),
    ("date", time("IsoDate", "string"), "0000-02-29Z", "0001-02-29 BC"),
    ("time", time("IsoTime", "string"), "13:51:30.123Z", "13:51:30.123"),
    ("timestamp", time("IsoTimestamp", "string"), "2016-11-04T13:51:30Z", "2016-11-04 13:51:30"),
    ("timetz", time("ZonedTime", "string"), "11:51:30.123789Z", "11:51:30.123789+00"),
    ("timestamptz", ZONED, "2016-11-04T11:51:30.123456Z", "2016-11-04 13:51:30.123456+02"),
    ("timestamptz", ZONED, "+21016-11-04T06:51:30Z", "21016-11-04 06:51:30+00"),
    ("timestamptz", ZONED, "-0043-03-15T12:00:00Z", "0044-03-15 12:00+00 BC"),
    ("timestamptz", ZONED, "-infinity", "-infinity"),
    ("interval", time("MicroDuration"), 37091106780000, "10303:05:06.78"),
    ("interval", time("MicroDuration", "double"), 1.5e6, "1.5 s"),
    ("interval", time("MicroTime"), -3020399000000, "-838:59:59"),
    ("interval", time("Interval", "string"), "P1Y2M3DT4H5M6.78S", "1 y 2 mon 3 d 4:05:06.78"),
    ("interval", time("Interval", "string"), "P0Y-2M3DT0H0M-0.5S", "-2 mon +3 d -0.5 s"),
    ("date", time("StructuredDate", "struct"), DAY, "2016-11-04"),
    ("date", time("StructuredDate", "struct"), {"specialValue": "POSITIVE_INFINITY"}, "infinity"),
    ("time", time("StructuredTime", "struct"), {**CLOCK, "nanos": 5000}, "13:51:30.000005"),
    ("timetz", time("StructuredZonedTime", "struct"), {**CLOCK, "offsetSeconds": -12600},
     "13:51:30-03:30"),
    ("timestamp", time("StructuredTimestamp", "struct"), {**DAY, **CLOCK, "picoseconds": 10**11},
     "2016-11-04 13:51:30.1"),
    ("timestamptz", time("StructuredZonedTimestamp", "struct"),
     {**DAY, **CLOCK, "offsetSeconds": 7200}, "2016-11-04 11:51:30+00"),
    ("interval", time("StructuredDuration", "struct"),
     {"years": -1, "months": 0, "days": 3, "hours": 4, "minutes": 0, "seconds": 6, "nanos": 7000},
     "-1 y +3 d +4:00:06.000007"),
    ("point", data("geometry.Point", "struct"), {"x": 1.0, "y": 2.5, "wkb": ""}, "(1,2.5)"),
    ("text", data("geometry.Geometry", "struct"), {"wkb": b64(POINT_WKB), "srid": 4326},
     "SRID=4326;" + POINT_WKB.hex()),
    ("hstore", JSON, '{"k\\"":"v\\\\","n":null}', '"k\\""=>"v\\\\", n=>NULL'),
    ("hstore", {"type": "map"}, {"key": "val"}, "key=>val"),
    ("int[]", array(plain("int32")), [1, None, 3], "{1,NULL,3}"),
    ("int[]", array(plain("int32")), [], "{}"),
    ("positive[]", array(plain("int32")), [4], "{4}"),
    ("text[]", array(plain("string")), ["a,b", "NULL", ""], '{"a,b","NULL",""}'),
    ("date[]", array(time("Date", "int32")), [17109], "{2016-11-04}"),
    ("jsonb[]", array(JSON), ['{"a": 1}', "[2]"], '{"{\\"a\\": 1}",[2]}'),
    ("bytea[]", array(plain("bytes")), [b64([1])], '{"\\\\x01"}'),
    ("numeric[]", array(VARIABLE), [{"scale": 1, "value": unscaled(11)}], "{1.1}"),
]

NEEDS_SCHEMA = [
    ("numeric", decimal(2), "z8c=", "-123.45"),
    ("numeric", decimal(4), unscaled(222200), "22.2200"),
    ("numeric", decimal(5), unscaled(-7), "-0.00007"),
    ("numeric(4, 1)", decimal(2), unscaled(126), "1.3"),
    ("numeric", plain("string"), "1234", "1234"),
    ("numeric[]", array(decimal(2)), [unscaled(120), None], "{1.20,NULL}"),
    ("money", decimal(2), unscaled(123411), "1234.11"),
    ("time", time("Time", "int32"), 49890123, "13:51:30.123"),
    ("time", connect("Time", "int32"), 49890123, "13:51:30.123"),
    ("time", time("MicroTime"), 86400000000, "24:00:00"),
    ("time", time("NanoTime"), 49890123456000, "13:51:30.123456"),
    ("timestamp", time("MicroTimestamp"), 1529507596945104, "2018-06-20 15:13:16.945104"),
    ("timestamp", time("Timestamp"), 1529507596945, "2018-06-20 15:13:16.945"),
    ("timestamp", connect("Timestamp", "int64"), -1, "1969-12-31 23:59:59.999"),
    ("timestamp", time("NanoTimestamp"), 1529507596945104000, "2018-06-20 15:13:16.945104"),
    ("timestamp(1)", time("MicroTimestamp"), 1260000, "1970-01-01 00:00:01.3"),
    ("timestamptz", time("Timestamp"), 1000, "1970-01-01 00:00:01+00"),
    ("timestamp", time("MicroTimestamp"), 9223372036825200000, "infinity"),
    ("timestamp", time("Timestamp"), -9223372036832400000, "-infinity"),
    ("timestamp", time("NanoTimestamp"), 2**63 - 1, "infinity"),
]

# The column does not have the source's type.
CONVERTED = [
    ("float8", decimal(2), unscaled(150), "1.5"),
    ("numeric(20)", decimal(0), unscaled(2**64 - 1), str(2**64 - 1)),
    ("text", decimal(2), unscaled(5), "0.05"),
    ("text", time("Date", "int32"), 17109, "2016-11-04"),
    ("text", time("MicroTimestamp"), 1500000, "1970-01-01T00:00:01.5"),
    ("timestamptz", time("Date", "int32"), 1, "1970-01-02 00:00+00"),
    ("bigint", time("MicroTimestamp"), 1500000, "1500000"),
    ("int", time("Year", "int32"), 2014, "2014"),
    ("int", data("Bits", "bytes", length="16"), b64([1, 128]), "32769"),
    ("text[]", data("EnumSet", "string", allowed="a,b c"), "a,b c", '{a,"b c"}'),
    ("text[]", data("EnumSet", "string", allowed="a,b c"), "", "{}"),
    ("jsonb", array(plain("int32")), [1, 2], "[1, 2]"),
    ("tsvector", plain("bytes"), b64(b"'a' 'b'"), "a b"),
]

# The column's type, the options, the value, and what it stands for
BY_OPTIONS = [
    ("numeric(9, 3)", {"decimal_handling_mode": "precise"}, unscaled(1234), "1.234"),
    ("numeric(3, -2)", {"decimal_handling_mode": "precise"}, unscaled(12), "1200"),
    ("money", {"decimal_handling_mode": "precise"}, unscaled(1234), "12.34"),
    ("numeric", {"decimal_handling_mode": "string"}, "1234", "1234"),
    ("timestamp", {"time_precision_mode": "adaptive"}, 1000, "1970-01-01 00:00:00.001"),
    ("timestamp(3)", {"time_precision_mode": "adaptive"}, 1000, "1970-01-01 00:00:01"),
    ("time(0)", {"time_precision_mode": "adaptive"}, 1000, "00:00:01"),
    ("time(0)", {"time_precision_mode": "adaptive_time_microseconds"}, 10**6, "00:00:01"),
    ("timestamp", {"time_precision_mode": "connect"}, 1000, "1970-01-01 00:00:01"),
    ("timestamp(3)", {"time_precision_mode": "microseconds"}, 1000, "1970-01-01 00:00:00.001"),
    ("time", {"time_precision_mode": "nanoseconds"}, 1000, "00:00:00.000001"),
    ("bytea", {"binary_handling_mode": "hex"}, "beef", "\\xbeef"),
]

# The column's type, the field's schema, its value, and the SQLSTATE
REFUSED = [
    ("int", plain("int64"), 2**31, "22003"),
    ("int", plain("double"), 1.5, "22P02"),
    ("positive", plain("int32"), -1, "23514"),
    ("positive[]", array(plain("int32")), [-1], "23514"),
    ("varchar(2)", plain("string"), "abc", "22001"),
    ("uuid", plain("string"), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1g", "22P02"),
    ("tsvector", plain("string"), "'open", "42601"),
    ("jsonb", JSON, "{", "22P02"),
    ("bytea", plain("bytes"), "a*b=", "22P02"),
    ("bytea", plain("string"), "beef", "22023"),
    ("text", plain("bytes"), b64([255]), "22021"),
    ("numeric", decimal(2), "", "22P02"),
    ("numeric", connect("Decimal", "bytes"), "AQ==", "22023"),
    ("numeric", VARIABLE, {"scale": 2**40, "value": "AQ=="}, "22003"),
    ("numeric", VARIABLE, {"scale": 1}, "22P02"),
    ("bit(2)", data("Bits", "bytes", length="8"), b64([255]), "22026"),
    ("date", plain("int32"), 20240101, "22P02"),
    ("date", time("Date", "int32"), -10**7, "22008"),
    ("time", time("MicroTime"), -1, "22008"),
    ("timestamp", time("Timestamp"), 2**62, "22008"),
    ("timestamp", time("MicroTimestamp"), "soon", "22P02"),
    ("timestamp", time("StructuredTimestamp", "struct"), DAY, "22007"),
    ("int[]", array(plain("int32")), [[1]], "22P02"),
    ("int", {"type": "tensor"}, 1, "22023"),
]

BYTES = list(PLACEHOLDER.encode())
UUID = str(uuid.UUID(bytes=hashlib.md5(PLACEHOLDER.encode()).digest(), version=3))

# The column's type, the field's schema, a value, and the placeholder
PLACEHOLDERS = [
    ("varchar(5)", plain("string"), "a", PLACEHOLDER),
    ("jsonb", JSON, "[1]", PLACEHOLDER),
    ("bytea", plain("bytes"), "AQ==", b64(BYTES)),
    ("bytea", plain("string"), "AQ==", PLACEHOLDER),
    ("hstore", {"type": "map"}, {"a": "b"}, {PLACEHOLDER: PLACEHOLDER}),
    ("hstore", JSON, '{"a":"b"}', json.dumps({PLACEHOLDER: PLACEHOLDER}, separators=",:")),
    ("text[]", array(plain("string")), ["a"], [PLACEHOLDER]),
    ("json[]", array(JSON), ["1"], [PLACEHOLDER]),
    ("bytea[]", array(plain("bytes")), ["AQ=="], [b64(BYTES)]),
    ("int[]", array(plain("int32")), [1], BYTES),
    ("bigint[]", array(plain("int64")), [1], BYTES),
    ("date[]", array(time("Date", "int32")), [1], BYTES),
    ("uuid[]", array(data("Uuid", "string")), [str(uuid.UUID(int=7))], [UUID]),
    ("real[] NOT NULL", array(plain("float")), [1.5], None),
]


@pytest.fixture(scope="module")
def session(scratch_database):
    with Session(dbname=scratch_database) as opened:
        opened.run("""CREATE EXTENSION hstore;
                      CREATE TYPE mood AS ENUM ('sad', 'ok');
                      CREATE DOMAIN positive AS int CHECK (VALUE > 0);
                      SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY';
                      SET lc_monetary = 'C'""")
        yield opened


@pytest.fixture
def db(session):
    with session.connection.transaction(force_rollback=True):
        yield session


def create(db, types):
    """Make the table t, with a column of each type, and return their names."""
    names = [f"c{i}" for i in range(len(types))]
    columns = "".join(f"{name} {kind}, " for name, kind in zip(names, types))
    db.run(f"""CREATE TABLE t (id int PRIMARY KEY, {columns} lsn bigint)
               USING hudimerge WITH (ordering = 'lsn')""")
    return names


def message(op, lsn, names, schemas, values):
    payload = change(op, lsn, {"id": 1, **dict(zip(names, values))})
    return wrapped(payload, **dict(zip(names, schemas))) if schemas else payload


def assert_row(db, names, types, texts):
    [got] = db.rows("SELECT " + ", ".join(f"{name}::text" for name in names) + " FROM t")
    [want] = db.rows("SELECT " + ", ".join(
        f"{literal(text)}::{kind}::text" for kind, text in zip(types, texts)))
    assert list(zip(types, got)) == list(zip(types, want))


def failure(db, statement):
    with pytest.raises(psycopg.Error) as caught, db.connection.transaction():
        db.run(statement)
    return caught.value


@pytest.mark.parametrize("as_text", [False, True])
def test_values_with_a_schema(db, as_text):
    types, schemas, values, texts = zip(*SELF_EVIDENT, *NEEDS_SCHEMA, *CONVERTED)
    names = create(db, types)
    db.run(applying([message("c", 1, names, schemas, values)], as_text))
    assert_row(db, names, types, texts)


@pytest.mark.parametrize("as_text", [False, True])
def test_values_without_a_schema(db, as_text):
    types, _, values, texts = zip(*SELF_EVIDENT)
    names = create(db, types)
    db.run(applying([message("c", 1, names, None, values)], as_text))
    assert_row(db, names, types, texts)


def test_what_only_the_schema_could_tell_is_not_guessed(db):
    types, _, values, _ = zip(*NEEDS_SCHEMA)
    for name, value in zip(create(db, types), values):
        error = failure(db, applying([None, message("c", 1, [name], None, [value])]))
        assert error.sqlstate == "22023"
        assert "without the message's schema" in error.diag.message_primary
        assert f'message 2, field "{name}"' in error.diag.context


def test_options_stand_in_for_the_schema(db):
    types, options, values, texts = zip(*BY_OPTIONS)
    names = create(db, types)
    for name, chosen, value in zip(names, options, values):
        db.run(applying([message("u", 1, [name], None, [value])], **chosen))
    assert_row(db, names, types, texts)


def test_bad_values(db):
    types, schemas, values, states = zip(*REFUSED)
    messages = [message("c", 1, [name], [schema], [value])
                for name, schema, value in zip(create(db, types), schemas, values)]
    got = [failure(db, applying([bad])).sqlstate for bad in messages]
    assert list(zip(types, values, got)) == list(zip(types, values, states))
    assert db.rows(applying(messages, on_error="reject")) == [(0, 0, len(messages))]
    assert db.rows("SELECT record, sqlstate FROM hudimerge.rejected('t')") == list(
        zip(messages, states))


def test_decimals_of_any_size(db):
    create(db, ["numeric"])
    draw = random.Random(1)
    edges = [sign * 2**bits + step for bits in (0, 7, 8, 63, 64) for sign in (1, -1)
             for step in (-1, 0)] + [10**9, -10**18, 10**27 - 1]
    numbers = edges + [draw.randint(-10**n, 10**n) for n in range(1, 400, 3)]
    scales = [draw.randint(0, 60) for _ in numbers]
    db.run(applying([change("c", 1, {"id": i, "c0": {"scale": scale, "value": unscaled(number)}})
                     for i, (number, scale) in enumerate(zip(numbers, scales))]))
    assert db.rows("SELECT c0::text FROM t ORDER BY id") == [
        (f"{Decimal(f'{number}e-{scale}'):f}",) for number, scale in zip(numbers, scales)]


@pytest.mark.parametrize("with_schema", [False, True])
def test_placeholders_keep_the_stored_values(db, with_schema):
    types, schemas, values, placeholders = zip(*PLACEHOLDERS)
    names = create(db, types)
    schemas = schemas if with_schema else None
    query = "SELECT lsn, " + ", ".join(f"{name}::text" for name in names) + " FROM t"
    db.run(applying([message("c", 1, names, schemas, values)]))
    [(_, *stored)] = db.rows(query)
    assert None not in stored
    db.run(applying([message("u", 2, names, schemas, placeholders)]))
    assert db.rows(query) == [(2, *stored)]


@pytest.mark.parametrize("as_text", [False, True])
def test_each_message_is_decoded_by_its_own_schema(db, as_text):
    create(db, ["numeric"])
    db.run(applying([wrapped(change("c", 1, {"id": i, "c0": unscaled(5)}), c0=decimal(scale))
                     for i, scale in enumerate([1, 1, 2, 1])], as_text))
    assert db.rows("SELECT c0::text FROM t ORDER BY id") == [("0.5",), ("0.5",), ("0.05",),
                                                             ("0.5",)]


def test_an_added_column_gets_the_type_in_the_schema(db):
    create(db, [])
    cases = [("numeric", decimal(2), "z8c=", "-123.45"),
             ("timestamp", time("Timestamp"), 1000, "1970-01-01 00:00:01"),
             ("timestamptz", ZONED, "2016-11-04T11:51:30Z", "2016-11-04 11:51:30+00"),
             ("interval", time("MicroDuration"), 10**6, "1 s"),
             ("jsonb", JSON, '{"a":1}', '{"a": 1}'),
             ("bytea", plain("bytes"), "AQ==", "\\x01"),
             ("date[]", array(time("Date", "int32")), [1], "{1970-01-02}"),
             ("smallint", plain("int8"), None, None)]
    types, schemas, values, texts = zip(*cases)
    names = [f"new{i}" for i in range(len(cases))]
    db.run(applying([message("c", 1, names, schemas, values)], on_new_column="add"))
    assert_row(db, names, types, texts)
    assert all(db.value(f"SELECT pg_typeof({name}) = '{kind}'::regtype FROM t")
               for name, kind in zip(names, types))
