"""The error for a question that the data cannot answer."""


class Unanswerable(ValueError):
    """The message gives the cause and the remedy."""
