// Upserts from a pool with node-postgres.  Connects by the PG* environment variables.
import pg from 'pg';

const pool = new pg.Pool({ max: 4 });
await pool.query(`
  CREATE TABLE trips (uuid text PRIMARY KEY, ts bigint, fare float8)
  USING hudimerge WITH (ordering = 'ts')`);

// One array for each column sends a batch of any size through one prepared statement.
function upsert(trips) {
  return pool.query({
    name: 'upsert-trips',
    text: 'INSERT INTO trips SELECT * FROM unnest($1::text[], $2::bigint[], $3::float8[])',
    values: ['uuid', 'ts', 'fare'].map((column) => trips.map((trip) => trip[column])),
  });
}

// Under event time, batches may share keys and commit in any order.
const results = await Promise.all([
  upsert(Array.from({ length: 1000 }, (_, n) => ({ uuid: `trip-${n % 3}`, ts: n, fare: 10 }))),
  upsert([{ uuid: 'trip-0', ts: 2000, fare: 19.5 }, { uuid: 'trip-3', ts: 1, fare: 7.5 }]),
  upsert([{ uuid: 'trip-1', ts: 5, fare: 99 }]),
]);
console.log('sent', results.map((result) => result.rowCount).join(' '));

const { rows } = await pool.query('SELECT * FROM trips ORDER BY uuid');
for (const { uuid, ts, fare } of rows) {
  console.log(uuid, ts, fare.toFixed(1));
}
await pool.end();
