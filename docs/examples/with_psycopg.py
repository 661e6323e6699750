"""COPY and pipelined upserts with psycopg 3.  Connects by the PG* environment variables."""
import psycopg

with psycopg.connect() as connection:
    connection.execute("""
        CREATE TABLE trips (uuid text PRIMARY KEY, ts bigint, fare float8)
        USING hudimerge WITH (ordering = 'ts')""")
    cursor = connection.cursor()

    # COPY is the fastest way in.  A key may come any number of times.
    with cursor.copy("COPY trips FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "bigint", "float8"])
        for n in range(1000):
            copy.write_row((f"trip-{n % 3}", n, 10.0))
    print("copied", cursor.rowcount)

    # A pipeline sends statements without waiting for each.  The second record is late, and loses.
    with connection.pipeline():
        for record in [("trip-0", 2000, 19.5), ("trip-1", 5, 99.0), ("trip-3", 1, 7.5)]:
            connection.execute("INSERT INTO trips VALUES (%s, %s, %s)", record, prepare=True)

    for row in connection.execute("SELECT * FROM trips ORDER BY uuid"):
        print(*row)
