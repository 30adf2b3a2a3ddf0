"""A frozen or rolled-back policy: old weights, under today's pauses, schedules and limits."""

from typing import Any

import numpy as np
import orjson

from banditstream import Client
from engine.learning import Fit
from engine.learning.shares import example_contexts
from streams.topics import MAX_RECORD_BYTES

Document = dict[str, Any]


def held_document(held: Document, live: Document) -> Document | None:
    """Arms removed since are paused, and arms added since have no weight. None if too large."""
    today = {arm["name"]: arm for arm in live["arms"]}
    arms = [
        _with_rate(today.pop(arm["name"], {"name": arm["name"], "paused": True}), arm)
        for arm in held["arms"]
    ]
    for dropped in ((), ("rankings", "rates")):
        document: Document = live | {
            "arms": [*arms, *today.values()],
            "tree": _widened(held["tree"], len(today), dropped),
        }
        if "groups" in live:
            trees = {group["name"]: group["tree"] for group in held.get("groups", ())}
            places = {arm["name"]: place for place, arm in enumerate(document["arms"])}
            moves = [places[arm["name"]] for arm in live["arms"]]
            document["groups"] = [
                group | {"tree": _widened(trees[group["name"]], len(today), dropped)}
                if group["name"] in trees
                else group | {"tree": _moved(group["tree"], moves, len(places))}
                for group in live["groups"]
            ]
        if len(orjson.dumps(document)) <= MAX_RECORD_BYTES:
            return document
    return None


def show_held_shares(status: Document, document: Document, fitted: Fit) -> None:
    """Makes the status give the probabilities that are served, not those of the model."""
    examples, traffic = example_contexts(fitted), fitted.model.traffic
    table = Client.from_documents([document]).probabilities_many(
        document["campaign"], contexts=examples, ts=fitted.progress.impressions_ms or None
    )
    shares = np.array(table.rows)[table.row_of]
    for name, share in zip(table.arms, (traffic @ shares).tolist(), strict=True):
        if name in status["arms"]:
            status["arms"][name]["probability"] = round(share, 9)
    busiest = np.argsort(-traffic, kind="stable").tolist()
    for entry, index in zip(status.get("contexts", {}).get("busiest", ()), busiest, strict=False):
        leaders = np.argsort(-shares[index], kind="stable")[: len(entry["probabilities"])].tolist()
        entry["probabilities"] = {
            table.arms[arm]: round(float(shares[index, arm]), 4) for arm in leaders
        }
        entry["leader"] = table.arms[leaders[0]] if shares[index].any() else None


def _with_rate(arm: Document, held: Document) -> Document:
    """Bids rest on rates, so they are held too."""
    rest = {key: value for key, value in arm.items() if key != "rate"}
    return rest | ({"rate": held["rate"]} if "rate" in held else {})


def _widened(node: Document, added: int, dropped: tuple[str, ...]) -> Document:
    node = {key: value for key, value in node.items() if key not in dropped}
    for key, filler in (("weights", 0), ("rates", None)):
        if key in node:
            node[key] = node[key] + [filler] * added
    if "children" in node:
        node["children"] = [_widened(child, added, dropped) for child in node["children"]]
    return node


def _rescored(scores: Document, moves: list[int]) -> Document:
    order = np.argsort(moved := [moves[arm] for arm in scores["arms"]])

    def row(old: list[int]) -> list[int]:
        return np.reshape(old, (-1, len(order)))[:, order].ravel().tolist()

    def with_rows(table: Document) -> Document:
        return table | {"rows": list(map(row, table["rows"]))}

    wear = {"wear": with_rows(scores["wear"])} if "wear" in scores else {}
    terms = list(map(with_rows, scores["terms"]))
    return scores | wear | {"arms": sorted(moved), "base": row(scores["base"]), "terms": terms}


def _moved(node: Document, moves: list[int], arms: int) -> Document:
    """The tree of a group that is newer than the hold, with its arms in the held order."""
    node = {key: value for key, value in node.items() if key not in ("rankings", "rates")}
    if "order" in node:
        node["order"] = [moves[arm] for arm in node["order"]]
    if "scores" in node:
        node["scores"] = _rescored(node["scores"], moves)
    if "weights" in node:
        weights = dict(zip(moves, node["weights"], strict=True))
        node["weights"] = [weights.get(arm, 0) for arm in range(arms)]
    if "children" in node:
        node["children"] = [_moved(child, moves, arms) for child in node["children"]]
    return node
