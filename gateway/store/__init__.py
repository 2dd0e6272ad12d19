"""One SQLite file. Each module but `database` is the queries on one group of tables."""
