"""Sources, Parquet snapshots and the SQL store."""
