"""The flags for reading a team's own topics. The `sources` themselves come from --config."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from engine.backend import Backend
from engine.cli.flags import SOURCES, flag
from engine.errors import InputError

if TYPE_CHECKING:
    from engine.sources.feeds import SourceFeed

_FLAGS = [
    flag("--registry", metavar="URL", help="The Schema Registry, for Avro and Protobuf sources."),
    flag("--registry-username", help="Its user or API key."),
    flag("--registry-password", help="Better given as BANDITSTREAM_REGISTRY_PASSWORD."),
    flag(
        "--registry-ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Authorities to trust for it, in place of the system's.",
    ),
]


def source_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Goes below `backend_flags`, and passes `sources`."""

    @functools.wraps(command)
    def with_sources(backend: Backend, registry: str | None, **options: Any) -> None:
        access = [options.pop(f"registry_{name}") for name in ("username", "password", "ca_file")]
        path, written = click.get_current_context().meta.get(SOURCES, (None, None))
        sources = _feeds(path, written, backend, registry, access) if path else []
        command(backend=backend, sources=sources, **options)

    for add_flag in reversed(_FLAGS):
        with_sources = add_flag(with_sources)
    return with_sources


def _feeds(
    path: Path, written: object, backend: Backend, url: str | None, access: list[Any]
) -> "list[SourceFeed]":
    from engine.campaigns.setting import Setting
    from engine.sources.feeds import source_feeds
    from engine.sources.registry import Registry
    from engine.sources.settings import parse_sources

    if url and (urlsplit(url).scheme not in ("http", "https") or "@" in url):
        raise InputError(
            "--registry takes an http:// or https:// address with no user in it; "
            "give those as --registry-username and --registry-password"
        )
    try:
        sources = parse_sources(Setting(SOURCES, written))
        if sources and not backend.kafka:
            raise InputError("sources are Kafka topics; give --kafka HOST:PORT")
        return source_feeds(sources, Registry(url, *access) if url else None, backend.topics)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
