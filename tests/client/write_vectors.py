"""Writes clients/vectors.json from the plain reference: `python -m tests.client.write_vectors`."""

import json
import random
import re
from pathlib import Path

from tests.client import reference
from tests.client.cases import NOW, VALUES, document, random_document, random_request

ROOT = Path(__file__).resolve().parents[2]
VECTORS = ROOT / "clients" / "vectors.json"
SPECIFICATION = (ROOT / "docs" / "policy-document.md").read_text(encoding="utf-8")
EXAMPLE = json.loads(re.search(r"```json\n(.*?)```", SPECIFICATION, re.DOTALL)[1])


def refused():
    good = document({"red": 1, "blue": 1})
    leaf = good["tree"]
    branch = {"field": "hour", "edges": [1], "children": [leaf, leaf], "default": 0}
    group = {"name": "control", "share": 600_000, "tree": leaf}
    scores = {"arms": [0, 1], "draws": 2, "base": [1, 2, 3, 4]}
    term = {"field": "hour", "edges": [1], "rows": [[0, 0], [1, 0]], "default": 0}
    deep = leaf
    for _ in range(65):
        deep = {"field": "f", "values": {}, "children": [deep], "default": 0}
    changes = {
        "a newer format": {"format": 3},
        "a version that is text": {"version": "1"},
        "explore as a fraction": {"explore": 0.05},
        "explore over 1": {"explore": 1_000_001},
        "no arms": {"arms": []},
        "a repeated arm": {"arms": [{"name": "red"}, {"name": "red"}]},
        "an arm with no name": {"arms": [{"name": "red"}, {}]},
        "paused as text": {"arms": [{"name": "red"}, {"name": "blue", "paused": "yes"}]},
        "a share over 1": {"arms": [{"name": "red"}, {"name": "blue", "min_share": 1_000_001}]},
        "too few weights": {"tree": {"weights": [1]}},
        "all weights 0": {"tree": {"weights": [0, 0]}},
        "a negative weight": {"tree": {"weights": [2, -1]}},
        "a weight over 2^32": {"tree": {"weights": [1, 2**32 + 1]}},
        "an order with no such arm": {"tree": leaf | {"order": [2]}},
        "a ranking with no such arm": {"tree": leaf | {"rankings": {"0": [[2]]}}},
        "rankings of no such arm": {"tree": leaf | {"rankings": {"2": [[0]]}}},
        "an empty list of rankings": {"tree": leaf | {"rankings": {"0": []}}},
        "too few rates": {"tree": leaf | {"rates": [0.1]}},
        "an unknown kind of node": {"tree": {"scores": [1, 2]}},
        "no such default": {"tree": branch | {"default": 2}},
        "too few children": {"tree": branch | {"edges": [1, 2]}},
        "edges that repeat": {"tree": branch | {"edges": [1, 1], "children": [leaf] * 3}},
        "no such child": {"tree": deep | {"values": {"a": 1}, "children": [leaf]}},
        "too deep": {"tree": deep},
        "shares over 1": {"groups": [group, group | {"name": "challenger"}]},
        "a group named main": {"groups": [group | {"name": "main"}]},
    }
    faults = {
        "no draws": {"draws": 0, "base": [1, 2]},
        "no such arm": {"arms": [0, 2]},
        "arms out of order": {"arms": [1, 0]},
        "a row of the wrong length": {"base": [1, 2, 3]},
        "a score over 2^20": {"base": [0, 2**20 + 1]},
        "no such default row": {"terms": [term | {"default": 2}]},
        "too few rows": {"terms": [term | {"edges": [1, 2]}]},
        "too many terms": {"terms": [term] * 65},
        "too little wear": {"wear": {"edges": [1], "rows": [[0, 0]]}},
    }
    for why, fault in faults.items():
        changes[f"scores with {why}"] = {"tree": leaf | {"scores": scores | fault}}
    changes["a cap that is text"] = {"arms": [{"name": "a"}, {"name": "b", "frequency_cap": "3"}]}
    return [{"why": why, "document": good | change} for why, change in changes.items()]


def value_probe():
    """Its eligible arms show how a value was read."""
    rules = {
        "any": {},
        "three": {"requires": {"v": {"values": ["3"]}}},
        "others": {"requires": {"v": {"values": ["0", "-2", "true", "9007199254740992"]}}},
        "number": {"requires": {"v": {}}},
        "from 3 to 6": {"requires": {"v": {"min": 3, "max": 6}}},
    }
    return document(dict.fromkeys(rules, 1), arms=rules, campaign="values")


def vectors():
    rng = random.Random(1)
    randoms = [random_document(rng, number) for number in range(16)]
    adult = {"device": "ios", "age": 30}
    asked = [
        (EXAMPLE, {"id": "req-1", "ts": NOW, "context": adult}),
        (EXAMPLE, {"id": "req-1", "ts": NOW, "context": adult, "candidates": ["blue", "green"]}),
        (EXAMPLE, {"id": "リクエスト", "ts": NOW, "context": {}}),
        *((value_probe(), {"id": 42, "ts": NOW, "context": {"v": value}}) for value in VALUES),
        *((policy, random_request(rng, policy)) for policy in randoms for _ in range(12)),
    ]
    priced = [(p, rng.choice(p["arms"])["name"], request["context"]) for p, request in asked[::5]]
    return {
        "documents": [EXAMPLE, value_probe(), *randoms],
        "draws": [
            {"campaign": p["campaign"], "request": request, "expect": reference.draw(p, request)}
            for p, request in asked
        ],
        "rates": [
            {"campaign": p["campaign"], "arm": arm, "context": context}
            | {"expect": reference.rate(p, arm, context)}
            for p, arm, context in priced
        ],
        "refused": refused(),
    }


def as_text(sections):
    """One case a line."""
    lines = {
        name: ",\n".join(json.dumps(c, ensure_ascii=False, separators=(",", ":")) for c in cases)
        for name, cases in sections.items()
    }
    return "{" + ",\n".join(f'"{name}":[\n{text}\n]' for name, text in lines.items()) + "}\n"


if __name__ == "__main__":
    VECTORS.write_text(as_text(vectors()), encoding="utf-8")
