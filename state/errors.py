"""The error of stored state."""


class StateError(Exception):
    """Stored state cannot be used as it is. The message says why, and what to do."""
