import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Lists tables in a stopped sandbox's metastore, since creating that many through Hive takes hours. */
public final class ManyTables {
    private ManyTables() {}

    public static void main(String[] arguments) throws SQLException {
        String insert = "INSERT INTO TBLS (TBL_ID, TBL_NAME, DB_ID, TBL_TYPE, CREATE_TIME, LAST_ACCESS_TIME, RETENTION)"
                + " VALUES (?, ?, (SELECT DB_ID FROM DBS WHERE NAME = 'default'), 'EXTERNAL_TABLE', 0, 0, 0)";
        try (Connection metastore = DriverManager.getConnection("jdbc:derby:" + arguments[0]);
                PreparedStatement table = metastore.prepareStatement(insert)) {
            metastore.setAutoCommit(false);
            for (int number = 0; number < Integer.parseInt(arguments[1]); number++) {
                table.setLong(1, 1_000_000 + number);
                table.setString(2, "events_of_customer_" + number);
                table.executeUpdate();
            }
            metastore.commit();
        }
    }
}
