"""Reads Vowpal Wabbit's decision logs as a table with the usual columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from engine.errors import InputError
from engine.files.json_lines import JsonLinesTable, parse_object
from engine.files.table import Rows, Table

_MARKS = {"_label_cost", "_labelIndex", "_label_ca", "_outcomes"}
_COLUMNS = ("arm", "reward", "propensity", "weight", "candidates", "context", "ts")


def is_dsjson(table: Table) -> bool:
    return isinstance(table, JsonLinesTable) and not _MARKS.isdisjoint(table.columns)


class DsjsonTable(Table):
    def __init__(self, lines: JsonLinesTable) -> None:
        super().__init__(lines.name, lines.spelling)
        self._lines = lines
        self.left_out: Counter[str] = Counter()
        # Sampling may begin anywhere in a log, and weights turn off a check that others can have.
        sampled = any(b'"pdrop"' in value for it in lines.lines() for value in it.values)
        present = {"ts": "Timestamp" in lines.columns, "weight": sampled}
        self.columns = [name for name in _COLUMNS if present.get(name, True)]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        self.left_out.clear()
        for values, numbers, progress in self._lines.lines():
            read = map(self._decision, values, numbers.tolist())
            kept = {line: it for line, it in zip(numbers, read, strict=True) if it}
            cells = {
                name: pa.array([it[name] for it in kept.values()])
                for name in (self.columns if columns is None else columns)
            }
            if kept:
                yield Rows(cells, np.array(list(kept)), (), progress)

    def _decision(self, value: bytes, line: int) -> dict[str, Any] | None:
        record = parse_object(value)
        if record is None:
            raise InputError(f"{self.place(line)}: not a JSON object")
        try:
            if kind := _other_kind(record):
                raise InputError(
                    f"{self.place(line)} is a {kind} record; "
                    "only single-slot contextual bandit records can be evaluated"
                )
            if reason := _reason_to_skip(record):
                self.left_out[reason] += 1
                return None
            return _columns(record)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"{self.place(line)}: not a dsjson decision ({cause})") from None


def _other_kind(record: dict[str, Any]) -> str | None:
    if "_outcomes" in record or "_slots" in record.get("c", ()):
        return "multi-slot (CCB or slates)"
    return "continuous-action" if "_label_ca" in record else None


def _reason_to_skip(record: dict[str, Any]) -> str | None:
    if "RewardValue" in record and "c" not in record:
        return "are rewards with no decision"
    taken = any(it.get("ActionTaken") for it in record.get("o") or ())
    if record.get("_skipLearn") or (record.get("DeferredAction") and not taken):
        return "are deferred actions that were never taken"
    return "have a pdrop of 1" if record.get("pdrop") == 1 else None


def _columns(record: dict[str, Any]) -> dict[str, Any]:
    context = record.get("c") or {}
    actions = context.get("_multi") or []
    chosen = record["_label_Action"] if "_label_Action" in record else record["_labelIndex"] + 1
    if not 0 <= (dropped := record.get("pdrop", 0)) < 1:
        raise ValueError(f"pdrop is {dropped}")
    timestamp = record.get("Timestamp")
    return {
        "arm": _name(actions, chosen),
        "reward": 0.0 - record["_label_cost"],
        "propensity": float(record["_label_probability"]),
        "weight": 1 / (1 - dropped),
        "candidates": orjson.dumps(sorted(_name(actions, it) for it in record["a"])).decode(),
        "context": orjson.dumps(dict(_flattened(context))).decode(),
        "ts": None if timestamp is None else str(timestamp),
    }


def _name(actions: list[dict[str, Any]], number: int) -> str:
    """An action's tag or id, or else its place in the request, from 1."""
    if number < 1:
        raise ValueError(f"an action is numbered {number}")
    action = actions[number - 1] if actions else {}
    inner = action.get("i")
    return str(action.get("_tag") or (isinstance(inner, dict) and inner.get("id")) or number)


def _flattened(features: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each shared feature, as both `namespace.name` and `name`."""
    for key, value in features.items():
        if key.startswith("_"):
            continue
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, dict):
                yield from _flattened(part, f"{prefix}{key}.")
            else:
                yield from [(key, part), (prefix + key, part)]
