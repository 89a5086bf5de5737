"""From a source's rows to the Parquet parts of a snapshot."""
