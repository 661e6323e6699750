import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * Batched upserts with JDBC. The argument is the URL. With reWriteBatchedInserts=true in it, the
 * driver makes multi-row statements of a batch, and a key may come twice in one of those.
 */
public final class WithJdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                Statement statement = connection.createStatement();
                PreparedStatement upsert =
                        connection.prepareStatement("INSERT INTO trips VALUES (?, ?, ?)")) {
            statement.execute("CREATE TABLE trips (uuid text PRIMARY KEY, ts bigint, fare float8)"
                    + " USING hudimerge WITH (ordering = 'ts')");
            connection.setAutoCommit(false);

            for (int n = 0; n < 1000; n++) {
                add(upsert, "trip-" + n % 3, n, 10.0);
            }
            System.out.println("sent " + upsert.executeBatch().length);
            connection.commit();

            add(upsert, "trip-0", 2000, 19.5);
            add(upsert, "trip-1", 5, 99.0); // late, so it loses
            add(upsert, "trip-3", 1, 7.5);
            upsert.executeBatch();
            connection.commit();

            try (ResultSet rows = statement.executeQuery("SELECT * FROM trips ORDER BY uuid")) {
                while (rows.next()) {
                    System.out.println(
                            rows.getString(1) + " " + rows.getLong(2) + " " + rows.getDouble(3));
                }
            }
        }
    }

    private static void add(PreparedStatement upsert, String uuid, long ts, double fare)
            throws SQLException {
        upsert.setString(1, uuid);
        upsert.setLong(2, ts);
        upsert.setDouble(3, fare);
        upsert.addBatch();
    }
}
