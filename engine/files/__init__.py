"""The one place that reads users' tables. Start at `tables.open_table`."""
