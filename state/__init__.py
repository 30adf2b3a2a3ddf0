"""Durable state: RocksDB tables, segments of rows and their index."""
