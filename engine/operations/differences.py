"""The difference between two states of a campaign, in words."""

from collections.abc import Iterator
from typing import Any

import orjson

from engine.operations.records import Controls, Desired, Spec

# These keep a status record, which holds several such lists, small.
MAX_LINES = 20
MAX_LINE_CHARACTERS = 200


def describe(old: Desired, new: Desired, limit: int | None = MAX_LINES) -> list[str]:
    if new.spec is None:
        return ["deleted"] if old.spec else []
    lines = list(_of_specs(old.spec, new.spec)) if old.spec else ["created", *_pauses(new.spec)]
    lines += _of_controls(old.controls, new.controls)
    if limit is None:
        return lines
    more = [f"and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return [line[:MAX_LINE_CHARACTERS] for line in lines[:limit]] + more


def restraints_lifted(old: Desired, new: Desired) -> list[str]:
    """The pauses and holds of `old` that `new` no longer has."""
    if not (old.spec and new.spec):
        return []
    unlisted = old.spec["arms"] if "parts" in new.spec else ()
    lifted = [
        f"the pause of {name!r}"
        for name, arm in ({name: {} for name in unlisted} | new.spec["arms"]).items()
        if old.spec["arms"].get(name, {}).get("paused") and not arm.get("paused")
    ]
    if old.spec["paused"] and not new.spec["paused"]:
        lifted.append("the campaign's pause")
    if old.controls.holds and not new.controls.holds:
        lifted.append("the freeze")
    return lifted


def _of_specs(old: Spec, new: Spec) -> Iterator[str]:
    if old["paused"] != new["paused"]:
        yield f"{_verb(new)} the campaign"
    for name in sorted(old["arms"].keys() | new["arms"].keys()):
        before, after = old["arms"].get(name), new["arms"].get(name)
        if "parts" in old and "parts" in new:  # only combinations with settings are listed
            before, after = before or {}, after or {}
        if after is None:
            yield f"removed the arm {name!r}"
            continue
        if before is None:
            yield f"added the arm {name!r}"
            before = {}
        if before.get("paused") != after.get("paused"):
            yield f"{_verb(after)} the arm {name!r}"
        yield from _of_values(["arms", name], before, after, "paused")
    yield from _of_values([], old, new, "arms", "paused")


def _pauses(spec: Spec) -> list[str]:
    arms = [f"the arm {name!r}" for name, arm in spec["arms"].items() if arm.get("paused")]
    return [f"paused {it}" for it in ["the campaign"] * spec["paused"] + arms]


def _verb(entry: Spec) -> str:
    return "paused" if entry.get("paused") else "resumed"


def _of_values(path: list[str], old: Any, new: Any, *skipped: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted((old.keys() | new.keys()) - {*skipped}):
            yield from _of_values([*path, key], old.get(key), new.get(key))
    elif old != new:
        place = ".".join(key if key.isprintable() else repr(key) for key in path)
        yield f"{place}: {_shown(old)} → {_shown(new)}"


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) and value.isprintable() else orjson.dumps(value).decode()


def _of_controls(old: Controls, new: Controls) -> Iterator[str]:
    if new.rollback is not None and new.rollback != old.rollback:
        yield f"rolled back to version {new.rollback}"
    elif new.holds != old.holds:
        yield "froze the policy" if new.holds else "unfroze the policy"
    if new.reset != old.reset:
        yield "reset learning"
