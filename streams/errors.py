"""The errors of a back end."""


class StreamError(Exception):
    """The back end cannot go on until an operator acts. The message says why, and what to do."""


class UnreachableError(StreamError):
    """The brokers do not answer, which may pass."""
