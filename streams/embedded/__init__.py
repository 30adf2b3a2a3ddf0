"""The back end with no broker: a log in SQLite, and one worker."""
