/** The collation of a column, as `name`. It takes the database (NULL for the current one), table and column. */
export const MYSQL_COLLATION = `SELECT collation_name AS name FROM information_schema.columns
  WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND column_name = ?`;
