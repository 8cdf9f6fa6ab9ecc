"""`peekproof sync` on a distributed engine, beside DuckDB on the same files."""
