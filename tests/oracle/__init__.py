"""Random queries, compared with DuckDB and across evenkeel's own modes. See docs/random-queries.md."""
