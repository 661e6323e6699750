# Two transactions that send a new natural key leave one row, with the id of the first to arrive.

setup {
    CREATE TABLE outcomes (id serial PRIMARY KEY, email text NOT NULL UNIQUE, name text)
        USING hudimerge WITH (merge_key = 'email');
    CREATE TABLE orders (user_id int REFERENCES outcomes);
    CREATE TABLE records (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                          email text NOT NULL UNIQUE, name text)
        USING hudimerge WITH (merge_key = 'email', report = 'record', auto_compact = 'off');
    INSERT INTO outcomes VALUES (100, 'old', 'first');
}
teardown { DROP TABLE orders, outcomes, records; }

session a
setup { BEGIN; }
step a_outcome { INSERT INTO outcomes (email, name) VALUES ('new', 'a') RETURNING id; }
step a_order { INSERT INTO orders VALUES (100); }
step a_record { INSERT INTO records (email, name) VALUES ('new', 'a'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_outcome { INSERT INTO outcomes (email, name) VALUES ('new', 'b') RETURNING id, xmax = 0 AS inserted; }
step b_referenced { INSERT INTO outcomes (email, name) VALUES ('old', 'b') RETURNING id; }
step b_record { INSERT INTO records (email, name) VALUES ('new', 'b'); }
step b_same_id { INSERT INTO records OVERRIDING SYSTEM VALUE VALUES (1, 'other', 'b'); }
step check { SELECT hudimerge.compact('records') >= 0 AS compacted;
    SELECT (SELECT string_agg(t::text, ' ' ORDER BY id) FROM outcomes t) AS outcomes,
        (SELECT string_agg(t::text, ' ' ORDER BY id) FROM records t) AS records,
        pending_records FROM hudimerge.tables WHERE table_name = 'records'::regclass; }

permutation a_outcome b_outcome a_commit check
permutation a_outcome b_outcome a_rollback check

# An upsert keeps the id, so it does not wait for a foreign key's lock.
permutation a_order b_referenced a_commit check

# A table that defers makes nobody wait, and the commits decide.
permutation a_record b_record a_commit check

# An id that an open transaction has drawn is given by another.  One of the two fails.
permutation a_record b_same_id a_commit check
