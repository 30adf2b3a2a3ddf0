"""The error of stored state."""


class StateError(Exception):
    """Stored state cannot be used as it is. The message says why, and what to do."""


def refuse_newer(what: str, found: int, supported: int) -> None:
    if found > supported:
        raise StateError(
            f"{what} has format {found}, from a newer Banditstream; this one reads up to "
            f"format {supported}. Upgrade it."
        )
