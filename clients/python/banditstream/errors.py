"""What a client raises."""


class NoChoice(LookupError):
    """There is no policy, eligible arm or rate for this request. The message says why."""

    @property
    def reason(self) -> str:
        return str(self)


class BadDocument(ValueError):
    """A policy document is corrupt, in a newer format, or older than the one in use."""


class Unavailable(ConnectionError):
    """The policies could not be loaded."""
