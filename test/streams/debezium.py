"""Builds messages as Debezium and Kafka Connect's JSON converter write them."""
import base64
import json

from support.session import literal

PLACEHOLDER = "__debezium_unavailable_value"


def b64(data):
    return base64.b64encode(bytes(data)).decode()


def unscaled(number):
    """The bytes of Java's BigInteger.toByteArray(), in base64."""
    length = (number if number >= 0 else ~number).bit_length() // 8 + 1
    return b64(number.to_bytes(length, "big", signed=True))


def change(op, lsn, after=None, before=None, table="t"):
    source = {"connector": "postgresql", "snapshot": "true" if op == "r" else "false",
              "db": "shop", "schema": "public", "table": table, "lsn": lsn}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1}


def wrapped(payload, **fields):
    """A message with its schema.  Each keyword is a column's, apart from an integer id."""
    row = [{**schema, "optional": True, "field": name}
           for name, schema in {"id": {"type": "int32"}, **fields}.items()]
    sides = [{"type": "struct", "fields": row, "field": side} for side in ("before", "after")]
    return {"schema": {"type": "struct", "fields": sides}, "payload": payload}


def applying(messages, as_text=False, **options):
    """The statement that applies messages to the table t, by way of jsonb or of their texts."""
    array = [json.dumps(message) for message in messages] if as_text else messages
    return (f"SELECT * FROM hudimerge.apply_messages('t', {literal(json.dumps(array))}, "
            f"{literal(json.dumps({'format': 'debezium', **options}))})")
