"""One reader for tables as people save them: CSV in its many dialects, compressed or not, and Parquet."""
