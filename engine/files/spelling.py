"""The flags that settle what a file leaves open."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any
from zoneinfo import ZoneInfo

import click

from engine.cli.flags import flag
from engine.errors import InputError

MS_PER_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


@dataclass(frozen=True)
class Spelling:
    """None leaves a matter to the evidence in the file."""

    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "dmy" or "mdy"
    time_unit: str = "ms"
    timezone: str = "UTC"
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"--timezone is {self.timezone!r}; use a name such as UTC or Asia/Tokyo"
            ) from None
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding is {self.encoding!r}; use a name such as utf-8, utf-16 or cp1252"
            ) from None


_FLAGS = [
    flag(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, where a number such as 1.234 could be read two ways.",
    ),
    flag(
        "--date-order",
        type=click.Choice(["dmy", "mdy"]),
        help="Day or month first, where a date such as 01/02/2024 could be read two ways.",
    ),
    flag(
        "--time-unit",
        type=click.Choice(list(MS_PER_UNIT)),
        default=Spelling.time_unit,
        help="The unit of times that are numbers since 1970.",
    ),
    flag("--timezone", default=Spelling.timezone, help="The zone of times that name none."),
    flag("--encoding", default=Spelling.encoding, help="The encoding of text files."),
]


def spelling_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags to a command, and passes it `spelling: Spelling` in their place."""

    @functools.wraps(command)
    def with_spelling(**arguments: Any) -> Any:
        chosen = {field.name: arguments.pop(field.name) for field in fields(Spelling)}
        return command(spelling=Spelling(**chosen), **arguments)

    for add_flag in reversed(_FLAGS):
        add_flag(with_spelling)
    return with_spelling


def parse_columns(text: str | None) -> dict[str, str]:
    """Reads `--columns id=request_id,arm=item` as {"id": "request_id", "arm": "item"}."""
    sources: dict[str, str] = {}
    for pair in filter(str.strip, (text or "").split(",")):
        field, _, column = (part.strip() for part in pair.partition("="))
        if not (field and column) or field in sources:
            raise InputError(
                f"--columns has {pair!r}; name each field once, as in id=request_id,arm=item"
            )
        sources[field] = column
    return sources
