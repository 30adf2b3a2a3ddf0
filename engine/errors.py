"""The error that a user can mend."""


class InputError(ValueError):
    """A bad file, setting or campaign. The message gives the place, the value and the remedy."""
