"""The errors of a back end."""


class StreamError(Exception):
    """The back end cannot go on until an operator acts. The message says why, and what to do."""


class UnreachableError(StreamError):
    """The brokers do not answer, which may pass."""


class Postponed(Exception):
    """A stage cannot take its input yet, and has changed nothing. It is offered it again."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason  # None while the wait is an ordinary one
