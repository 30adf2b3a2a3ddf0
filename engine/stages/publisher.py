"""Publishes policies and status, one transaction after the tallies and version they rest on."""

from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
import orjson

from engine.stages.versions import Versions
from engine.topics import Topics
from state.table import Table
from streams.stage import Outbox

_PUBLISHED = b"v"


class Edition(NamedTuple):
    """What to say of a campaign. None withdraws it."""

    policy: dict[str, Any] | None
    status: dict[str, Any] | None


class _Published(msgspec.Struct):
    version: int = 0  # the highest ever reserved, which outlives the campaign
    policy: str | None = None  # digests, so that a restart repeats nothing
    status: str | None = None
    pending: bool = False  # a version is reserved, and not yet sent


class Publisher:
    def __init__(self, table: Table, topics: Topics, versions: Versions) -> None:
        self._versions = versions
        self._table = table
        self._topics = topics
        self.published = {
            name.decode(): msgspec.json.decode(raw, type=_Published)
            for name, raw in table.scan(_PUBLISHED)
        }
        self.queued: dict[str, tuple[Edition, _Published]] = {}

    def reserve(self, name: str, edition: Edition) -> None:
        """Stages a version for the edition. `send` it only after this step has committed."""
        last = self.published.get(name, _Published())
        policy = _digest(edition.policy)
        new_policy = policy != last.policy or last.pending
        version = last.version + new_policy
        if edition.status is not None:
            status = {"version": version if edition.policy else None, **edition.status}
            edition = edition._replace(status=status)
        after = _Published(version, policy, _digest(edition.status))
        if after == last:
            self.queued.pop(name, None)
            return
        self.queued[name] = edition, after
        if new_policy:
            self._record(name, _Published(version, last.policy, last.status, pending=True))

    def send(self, out: Outbox, now_ms: int) -> None:
        for name, (edition, after) in self.queued.items():
            key = name.encode()
            if self.published.get(name, _Published()).pending:
                policy = _json(edition.policy and edition.policy | {"version": after.version})
                out.send(self._topics.policies.name, _lane(key), [(key, policy)])
                if policy:
                    self._versions.note(name, after.version, policy, now_ms)
                else:
                    self._versions.forget(name)
            status = edition.status and edition.status | {"versions": self._versions.listing(name)}
            out.send(self._topics.status.name, _lane(key), [(key, _json(status))])
            self._record(name, after)
        self.queued = {}

    def _record(self, name: str, published: _Published) -> None:
        self.published[name] = published
        self._table.put(_PUBLISHED + name.encode(), msgspec.json.encode(published))


def _lane(key: bytes) -> int:
    return int.from_bytes(blake2b(key, digest_size=4).digest())


def _json(document: dict[str, Any] | None) -> bytes | None:
    return None if document is None else orjson.dumps(document)


def _digest(document: dict[str, Any] | None) -> str | None:
    return None if document is None else blake2b(orjson.dumps(document), digest_size=12).hexdigest()
