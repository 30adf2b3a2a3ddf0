"""The flags that choose a back end."""

import functools
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from engine.backend import DEFAULT_PARTITIONS, Backend
from engine.cli.flags import config_flag, flag
from engine.errors import InputError
from streams.kafka.connection import Connection

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FLAGS = [
    flag(
        "--data",
        type=click.Path(file_okay=False, path_type=Path),
        default="./banditstream-data",
        help="The embedded back end's folder. With --kafka, the worker's local state.",
    ),
    flag("--kafka", "bootstrap", metavar="HOST:PORT", help="Use Kafka; commas part brokers."),
    flag("--prefix", default="bandit", help="The start of every topic's name."),
    flag(
        "--partitions",
        type=click.IntRange(1, 1024),
        metavar="N",
        default=DEFAULT_PARTITIONS,
        help="Partitions of the Kafka topics that this creates: the most workers that can share.",
    ),
    flag(
        "--security-protocol",
        type=click.Choice(["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], case_sensitive=False),
        default="PLAINTEXT",
        help="How to connect to Kafka.",
    ),
    flag(
        "--sasl-mechanism",
        type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False),
        default="PLAIN",
        help="How to sign in.",
    ),
    flag("--sasl-username", help="The Kafka user."),
    flag("--sasl-password", help="Better given as BANDITSTREAM_SASL_PASSWORD, out of `ps`."),
    flag("--ssl-ca-file", type=_FILE, help="Authorities to trust, in place of the system's."),
    flag("--ssl-cert-file", type=_FILE, help="A client certificate, in PEM."),
    flag("--ssl-key-file", type=_FILE, help="Its key, if that is a file of its own."),
    config_flag,
]


def backend_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them as one `backend`."""

    @functools.wraps(command)
    def with_backend(data: Path, prefix: str, partitions: int, **options: Any) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", prefix):
            raise InputError(f"--prefix is {prefix!r}; use up to 100 letters, digits, . _ and -")
        settings = {field.name: options.pop(field.name) for field in fields(Connection)}
        kafka = Connection(**settings) if settings["bootstrap"] else None
        command(backend=Backend(data, kafka, prefix, partitions), **options)

    for add_flag in reversed(_FLAGS):
        with_backend = add_flag(with_backend)
    return with_backend
