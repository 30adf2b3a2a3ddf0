"""The flags that set up a long-running command's log."""

import functools
from collections.abc import Callable
from typing import Any

import click

from engine.cli.flags import flag
from engine.observability.logs import set_up_logging


def log_flags(command: Callable[..., None]) -> Callable[..., None]:
    @flag(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        help="debug includes the Kafka libraries' messages.",
    )
    @flag(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        help="json writes one object a line.",
    )
    @functools.wraps(command)
    def with_log(log_level: str, log_format: str, **options: Any) -> None:
        set_up_logging(log_level, log_format)
        command(**options)

    return with_log
