"""A users table with an identity id and a natural key, under each report, beside ON CONFLICT."""

from collections.abc import Iterator

from experiment import Outcome, Round, Trial, alternate
from server import Session, new_copy, untimed_session
from writes import COMPACT, send

CREATE = """CREATE TABLE users (id bigint GENERATED ALWAYS AS IDENTITY, email text NOT NULL,
                                name text, city text, joined int, ts bigint NOT NULL)"""
RULE = "merge_key = 'email', ordering = 'ts', insert_only = 'joined'"
INTO = "INSERT INTO users AS t (email, name, city, joined, ts)"
# 'joined' is the same in all of a transaction's records, as now() would be.
RECORDS = "SELECT uuid || '@example.org', rider, city, {joined}, ts FROM {source}"
LATEST = "(SELECT DISTINCT ON (uuid) * FROM {batch} ORDER BY uuid, ts DESC) AS latest"
ON_CONFLICT = """ON CONFLICT (email) DO UPDATE
                 SET name = excluded.name, city = excluded.city, ts = excluded.ts
                 WHERE excluded.ts >= t.ts"""
# The sides draw different ids for new rows, but the base rows must keep theirs.
FINGERPRINT = """SELECT count(*), sum(hash_record_extended(
                   ROW(CASE joined WHEN 0 THEN id END, email, name, city, joined, ts), 0))
                 FROM users"""


def upserts(trial: Trial) -> Iterator[Round]:
    data = trial.data
    stream = data.stream("uniform")

    def template(method: str) -> str:
        def fill(session: Session) -> None:
            ours = method == "hudimerge"
            session.run("CREATE EXTENSION hudimerge",
                        f"{CREATE} USING {method}" + " WITH (auto_compact = off)" * ours,
                        f"{INTO} {RECORDS.format(joined=0, source='trips ORDER BY ts')}",
                        "DROP TABLE trips",
                        "ALTER TABLE users ADD PRIMARY KEY (id), ADD UNIQUE (email)",
                        "VACUUM (FREEZE, ANALYZE) users")

        return data.database(f"users_{method}", data.base_and_batches("heap", stream), fill)

    def fingerprint(database: str) -> object:
        with untimed_session(database) as session:
            return session.rows(FINGERPRINT)

    def by_hand() -> Outcome:
        statements = [
            f"{INTO} {RECORDS.format(joined=n, source=LATEST.format(batch=batch))} {ON_CONFLICT}"
            for n, batch in enumerate(stream.batches(), 1)]
        with new_copy(template("heap")) as session:
            measures = send(session, statements, stream)
            return Outcome(fingerprint(session.database), measures)

    def by_extension(report: str) -> Outcome:
        statements = [f"{INTO} {RECORDS.format(joined=n, source=batch)}"
                      for n, batch in enumerate(stream.batches(), 1)]
        compact = COMPACT.replace("trips", "users")
        setup = [f"ALTER TABLE users SET ({RULE}, report = {report})", compact]
        if report == "record" and data.layout == "sorted":
            setup.append("VACUUM FULL users")
        with new_copy(template("hudimerge"), setup) as session:
            measures = send(session, statements, stream)
            measures["sustained"] = measures["seconds"] + session.seconds([compact])
            return Outcome(fingerprint(session.database), measures)

    return alternate(trial, {"ON CONFLICT": lambda _: by_hand(),
                             "outcome": lambda _: by_extension("outcome"),
                             "record": lambda _: by_extension("record")})
