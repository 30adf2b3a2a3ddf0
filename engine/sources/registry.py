"""Schemas by id, from a Schema Registry. They are fetched aside, so no other work waits."""

import base64
import ssl
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Generic, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from streams.errors import Postponed

T = TypeVar("T")

TIMEOUT_SECONDS = 10
# A replica of the registry may hear of a new schema after its first record has reached us.
UNKNOWN_SECONDS = 10
FORGET_UNKNOWN_SECONDS = 300
MAX_SCHEMAS = 500  # that one schema refers to
_NO_SUCH_SCHEMA = 40403


class Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct):
    schema: str
    type: str = msgspec.field(default="AVRO", name="schemaType")
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int = 0


@dataclass(frozen=True)
class Registry:
    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None

    def with_references(self, schema_id: int) -> dict[str, Schema] | None:
        """By name, each after those that it uses; its own name is "". None if there is none."""
        try:
            root = self._get(f"schemas/ids/{schema_id}")
        except HTTPError as error:
            if error.code == 404 and _error_code(error) == _NO_SUCH_SCHEMA:
                return None
            raise
        found: dict[str, Schema] = {}
        asked: set[str] = set()

        def visit(name: str, schema: Schema) -> None:
            for it in schema.references or ():
                if it.name not in asked and len(asked) < MAX_SCHEMAS:
                    asked.add(it.name)
                    place = f"subjects/{quote(it.subject, safe='')}/versions/{it.version}"
                    visit(it.name, self._get(place))
            found[name] = schema

        visit("", root)
        return found

    def _get(self, place: str) -> Schema:
        # Protobuf then comes as a descriptor, which needs no compiler. The others ignore it.
        request = Request(f"{self.url.rstrip('/')}/{place}?format=serialized")
        if self.username:
            secret = base64.b64encode(f"{self.username}:{self.password or ''}".encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        trust = ssl.create_default_context(cafile=self.ca_file) if self.ca_file else None
        with urlopen(request, timeout=TIMEOUT_SECONDS, context=trust) as answer:
            return msgspec.json.decode(answer.read(), type=Schema)


def _error_code(error: HTTPError) -> int:
    try:
        return msgspec.json.decode(error.read(), type=_Refusal).error_code
    except ValueError:
        return 0


class Schemas(Generic[T]):
    """One source's schemas, each built once."""

    def __init__(self, registry: Registry, build: Callable[[dict[str, Schema]], T]) -> None:
        self._registry = registry
        self._build = build
        self._known: dict[int, T] = {}
        self._unknown: dict[int, float] = {}  # since when that is believed
        self._doubted: dict[int, float] = {}
        self._trouble: str | None = None
        self._thread: threading.Thread | None = None

    def get(self, ids: Collection[int]) -> dict[int, T | None]:
        """None for an id that does not exist. Raises `Postponed` until all are answered."""
        if self._thread and self._thread.is_alive() and not self._known.keys() >= set(ids):
            raise Postponed(self._trouble)
        recently = time.monotonic() - FORGET_UNKNOWN_SECONDS
        self._unknown = {it: since for it, since in list(self._unknown.items()) if since > recently}
        if wanted := [it for it in ids if it not in self._known and it not in self._unknown]:
            self._thread = threading.Thread(target=self._fetch, args=[wanted], daemon=True)
            self._thread.start()
            raise Postponed(self._trouble)
        return {it: self._known.get(it) for it in ids}

    def _fetch(self, ids: list[int]) -> None:
        place = f"the schema registry at {self._registry.url}"
        missing = []
        try:
            for schema_id in ids:
                if schemas := self._registry.with_references(schema_id):
                    self._known[schema_id] = self._build(schemas)
                else:
                    missing.append(schema_id)
            believed = not missing or self._believe(missing)
            self._trouble = None if believed else f"{place} has no schema {missing[0]}"
        except (OSError, HTTPException) as error:
            self._trouble = f"{place} does not answer ({error})"
        except Exception as error:  # each format's library has errors of its own
            self._trouble = f"schema {schema_id} from {place} cannot be used ({error!s:.200})"

    def _believe(self, missing: list[int]) -> bool:
        """Only if it knows another of this topic's schemas: it may be the wrong registry."""
        now = time.monotonic()
        self._doubted = {it: self._doubted.get(it, now) for it in missing}
        if not self._known or max(self._doubted.values()) > now - UNKNOWN_SECONDS:
            return False
        witness = next(iter(self._known))
        if not self._registry.with_references(witness):
            return False
        self._unknown = self._unknown | dict.fromkeys(missing, now)
        return True
