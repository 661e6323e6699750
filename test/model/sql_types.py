"""The column types that the model knows: how to write their values and how they sort."""
import datetime
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Callable, Optional

from rules_model import array_of, elements

ICU_COLLATIONS = """
    CREATE COLLATION english (provider = icu, locale = 'en');
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)
"""


@dataclass(frozen=True)
class SqlType:
    declaration: str
    nth: Callable  # n -> a value; different numbers give unequal values
    rank: Optional[Callable]  # value -> something that Python sorts as PostgreSQL sorts the value
    respell: Callable = lambda value, rng: value  # an equal value that may look different
    total: Optional[Callable] = None
    placeholder: Optional[Callable] = None  # how Debezium's placeholder arrives in this type
    element: Optional["SqlType"] = None

    def draw(self, rng, distinct):
        return self.respell(self.nth(rng.randrange(distinct)), rng)


def word(n):
    return (word(n // 5 - 1) if n >= 5 else "") + "kazem"[n % 5]


def cased_word(n):
    return word(n // 2).upper() if n % 2 else word(n // 2)


def any_case(value, rng):
    return rng.choice([value, value.upper(), value.capitalize()])


def more_zeros(value, rng):
    zeros = rng.choice(["", "0", "00"])
    return value + ("." if zeros and "." not in value else "") + zeros


def float_text(number):
    return repr(number).removesuffix(".0")


def odd_float(n):
    return ["0", "NaN", "-Infinity", "Infinity"][n] if n < 4 else float_text((n - 5.5) / 2)


def interval_hours(value):
    number = int(value.split(":")[0].split()[0])
    return number * 24 if "day" in value else number


def as_hours(value, rng):
    return rng.choice([value, f"{interval_hours(value)}:00:00"])


def long_text(n):
    """In turn: short, compressed in line, out of line, and both."""
    noise = random.Random(n).randbytes
    return word(n) + ["", "-" * 5000, noise(1500).hex(), noise(2500).hex() + "-" * 30000][n % 4]


def day(n):
    return str(datetime.date(1999, 12, 29) + datetime.timedelta(n))


def integer(declaration, step):
    return SqlType(declaration, lambda n: str((n - 3) * step), int,
                   total=lambda present: str(sum(map(int, present))))


def array(declaration, element, placeholder=None):
    def nth(n):
        return array_of(element.nth(int(digit)) for digit in str(n * 37)) if n else "{}"
    return SqlType(declaration, nth, lambda v: tuple(map(element.rank, elements(v))),
                   element=element, placeholder=placeholder)


SMALLINT = integer("smallint", 1)
INT = integer("int", 1)
BIGINT = integer("bigint", 3_000_000_019)
DOMAIN = SqlType("quantity", INT.nth, int)
NUMERIC = SqlType("numeric", lambda n: str(Decimal(n - 3) / 2), Decimal, more_zeros,
                  total=lambda present: str(sum(map(Decimal, present))))
# Quarters add up without rounding.
FLOAT = SqlType("float8", lambda n: float_text((n - 3) / 4), float,
                total=lambda present: float_text(sum(map(float, present))))
ODD_FLOAT = SqlType("float8", odd_float, lambda v: (1, 0) if v == "NaN" else (0, float(v)),
                    lambda v, rng: rng.choice(["0", "-0"]) if v == "0" else v)
TEXT = SqlType("text", cased_word, str, placeholder=str)
VARCHAR = SqlType("varchar(60)", cased_word, str, placeholder=str)
# An abbreviated key cannot tell these apart, and an index compresses the longer ones.  Three of
# them stay under the size at which an index entry makes a record merge on write.
PREFIXED = SqlType("text", lambda n: "p" * (800 if n % 50 == 1 else 20) + word(n), str,
                   placeholder=str)
ENGLISH = SqlType("text COLLATE english", cased_word, lambda v: (v.lower(), v.swapcase()),
                  placeholder=str)
CASELESS = SqlType("text COLLATE caseless", word, str.lower, any_case)
CITEXT = SqlType("citext", word, str.lower, any_case)
LONG_TEXT = SqlType("text", long_text, str, placeholder=str)
UUID = SqlType("uuid", lambda n: f"{n % 3 * 0x7f000000:08x}-0000-4000-8000-{n:012x}", str)
DATE = SqlType("date", day, str)
TIMESTAMP = SqlType("timestamptz", lambda n: f"{day(n // 2)} {n % 2 * 12:02}:00:00+00", str)
INTERVAL = SqlType("interval", lambda n: f"{n + 2} days", interval_hours, as_hours)
BYTEA = SqlType("bytea", lambda n: "\\x" + (b"\0" * (n % 2) + word(n).encode()).hex(), str,
                placeholder=lambda text: "\\x" + text.encode().hex())
BOOLEAN = SqlType("boolean", lambda n: ["false", "true"][n % 2], str)
JSONB = SqlType("jsonb", lambda n: f'{{"n": {n}}}' if n % 2 else f'"{word(n)}"', str,
                placeholder=lambda text: f'"{text}"')
TEXT_ARRAY = array("text[]", TEXT, lambda text: array_of([text]))
INT_ARRAY = array("int[]", INT)

SORTABLE = [INT, INT, BIGINT, SMALLINT, DOMAIN, NUMERIC, NUMERIC, ODD_FLOAT, TEXT, VARCHAR,
            PREFIXED, ENGLISH, CASELESS, CITEXT, UUID, DATE, TIMESTAMP, INTERVAL, BYTEA]
PAYLOAD = [INT, BIGINT, NUMERIC, FLOAT, TEXT, TEXT, VARCHAR, LONG_TEXT, LONG_TEXT, BYTEA, BOOLEAN,
           JSONB, TEXT_ARRAY, INT_ARRAY, DATE, UUID]
MERGEABLE = {
    "sum": [INT, BIGINT, NUMERIC, NUMERIC, FLOAT],
    "min": SORTABLE,
    "max": SORTABLE,
    "first": PAYLOAD,
    "last": PAYLOAD,
    "union": [TEXT_ARRAY, INT_ARRAY],
}


def set_up(db):
    """On a server without ICU, other types take the places of those that need it."""
    db.run("CREATE EXTENSION IF NOT EXISTS citext; CREATE DOMAIN quantity AS int")
    if db.sqlstate(ICU_COLLATIONS) == "0A000":
        SORTABLE[:] = [{ENGLISH: TEXT, CASELESS: CITEXT}.get(each, each) for each in SORTABLE]
