"""Compiles a fit to the policy document, within its byte budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from engine.campaigns import Arm, Campaign
from engine.campaigns.campaign import given
from engine.campaigns.experiment import Group
from engine.learning.fitting import Fit, Plan
from engine.learning.numbers import significant
from engine.learning.scores import scores_node
from policies.arrays import Floats, Ints
from policies.contexts import MISSING
from policies.model import Model
from policies.tree import Node, grow_tree

MAX_DOCUMENT_BYTES = 900_000

_MILLION = 1_000_000
_TOTAL_WEIGHT = 100_000
_LEAVES_BESIDE_SCORES = 32
"""They give rates, and serve the clients that do not read scores."""
_PERSONAL_LEAVES = 1_500
_LEAVES_WITH_ALL_RANKINGS = 64
"""Every client parses every version, and a leaf among many has little traffic to hand down."""


@dataclass(frozen=True)
class _Detail:
    """How much each leaf holds."""

    rankings: int
    ranking_length: int
    order_length: int
    rates: bool = True

    def leaf_bytes(self, arms: int) -> float:
        """A little under the usual size, to pass over details that cannot fit without trying."""
        indexes = min(self.rankings, 16) * min(self.ranking_length, arms - 1)
        indexes += min(self.order_length, arms)
        return 50 + arms * (2 + 6 * self.rates) + indexes * (2 if arms <= 10 else 2.8)


_DETAILS = (
    _Detail(512, 12, 1000),
    _Detail(8, 6, 50),
    _Detail(4, 4, 20),
    _Detail(0, 0, 12),
    _Detail(0, 0, 12, rates=False),
)


def policy_document(campaign: Campaign, fit: Fit, version: int) -> dict[str, Any]:
    """`campaign` may differ from the one fitted in whatever `needs_refit` allows."""
    model, experiment, campaign = fit.model, campaign.experiment, fit.listed(campaign)
    arms = [
        arm_entry(arm, campaign) | given({"rate": rate})
        for arm, rate in zip(campaign.arms, _arm_rates(model), strict=True)
    ]
    head = {
        # A client that knows nothing of frequency caps must refuse a document that has any.
        "format": 2 if any("frequency_cap" in arm for arm in arms) else 1,
        "campaign": campaign.name,
        "version": version,
        **({"paused": True} if campaign.paused else {}),
        "explore": round(campaign.explore * _MILLION),
        "arms": arms,
    }
    if experiment.groups:
        room = (MAX_DOCUMENT_BYTES - len(orjson.dumps(head))) // (len(fit.groups) + 1)
        head["groups"] = [_group(campaign, group, fit, room) for group in experiment.groups]
        head |= given({"group_salt": experiment.salt or None})
    return _with_tree(head, campaign, fit, MAX_DOCUMENT_BYTES)


def _group(campaign: Campaign, group: Group, fit: Fit, room: int) -> dict[str, Any]:
    head = {"name": group.name, "share": round(group.share * _MILLION)}
    if not group.policy:
        weights = [int(group.arm in (None, name)) for name in campaign.arm_names]
        return head | {"explore": 0, "tree": {"weights": weights}}
    own = campaign.of_group(group)
    head["explore"] = round(own.explore * _MILLION)
    return _with_tree(head, own, fit.groups[group.name], room)


def _with_tree(head: dict[str, Any], campaign: Campaign, fit: Fit, room: int) -> dict[str, Any]:
    model, plan = fit.model, fit.plan(campaign)
    scores = None
    if fit.personal and fit.personal.scores:
        spare = (room - len(orjson.dumps(head))) * 3 // 4
        scores = scores_node(fit.personal.scores, plan.arms, spare)
    for root, detail in _ever_smaller(fit, plan, room, scores is not None):
        tree = _tree(root, _leaves(root.leaves(), model, plan, detail))
        document = head | {"tree": tree | given({"scores": scores})}
        if len(orjson.dumps(document)) <= room:
            return document
    raise AssertionError("the limits on a campaign leave room for one leaf")


def _ever_smaller(fit: Fit, plan: Plan, room: int, scored: bool) -> Iterator[tuple[Node, _Detail]]:
    """Gives up rankings, then rates, and merges leaves last."""
    model, arms = fit.model, len(fit.model.settings.arms)
    if personal := fit.personal and fit.personal.serves:
        logs = np.log(np.abs(model.rates.by_context[:, plan.arms]) + 1e-12)
    else:
        logs = model.stories[0].posterior.logs[:, plan.arms]
    if model.costs is not None and not personal:
        logs = np.hstack([logs, np.log(model.costs[:, plan.arms] + 1e-12)])
    limit = int(room / _DETAILS[-1].leaf_bytes(arms))
    if personal:
        limit = min(limit, _LEAVES_BESIDE_SCORES if scored else _PERSONAL_LEAVES)
    details: tuple[_Detail, ...] = _DETAILS[-2:] if scored else _DETAILS
    while limit:
        root = grow_tree(model.contexts, model.traffic, plan.allocation.shares, logs, limit)
        leaves = len(root.leaves())
        if leaves > _LEAVES_WITH_ALL_RANKINGS and details is _DETAILS:
            details = _DETAILS[1:]
        for detail in details:
            if leaves * detail.leaf_bytes(arms) <= room:
                yield root, detail
        limit, details = min(limit, leaves) * 2 // 3, _DETAILS[-1:]


def arm_entry(arm: Arm, campaign: Campaign) -> dict[str, Any]:
    entry = {"name": arm.name, **arm.spec, "features": None}
    entry["frequency_cap"] = arm.frequency_cap or campaign.frequency_cap
    entry["parts"] = arm.features if campaign.parts else None
    for key in entry.keys() & {"min_share", "max_share"}:
        entry[key] = round(entry[key] * _MILLION)
    return given(entry)


def _arm_rates(model: Model) -> list[dict[str, Any] | None]:
    if not model.has_rates:
        return [None] * len(model.settings.arms)
    ages = {"provisional": model.delays.provisional, "horizon": model.delays.horizon_ms}
    return [{"mean": mean, **ages} for mean in significant(model.rates.mean, 4).tolist()]


def _leaves(nodes: list[Node], model: Model, plan: Plan, detail: _Detail) -> dict[int, Any]:
    """Each leaf of the document, by the `id` of its node."""
    members = np.concatenate([node.members for node in nodes])
    sizes = np.array([len(node.members) for node in nodes])
    starts, traffic = np.cumsum(sizes) - sizes, model.traffic[members]

    def average(by_context: Floats) -> Floats:
        totals = np.add.reduceat(traffic[:, None] * by_context[members], starts)
        return totals / np.add.reduceat(traffic, starts)[:, None]

    allocation = plan.allocation
    weights = np.zeros((len(nodes), len(model.settings.arms)), np.int64)
    weights[:, plan.arms] = np.rint(average(allocation.shares) * _TOTAL_WEIGHT + 1e-6)
    columns: dict[str, list[Any]] = {"weights": weights.tolist()}
    if allocation.merit is not None:
        order = np.argsort(-average(allocation.merit), axis=1)[:, : detail.order_length]
        columns["order"] = plan.arms[order].tolist()
    if allocation.scores is not None and detail.rankings and len(plan.arms) > 2:
        busiest = members[np.lexsort((-traffic, np.repeat(starts, sizes)))[starts]]
        columns["rankings"] = _rankings(allocation.scores[busiest], plan.arms, detail)
    if detail.rates and model.has_rates and len(nodes) > 1:
        columns["rates"] = significant(average(model.rates.by_context), 3).tolist()
    rows = zip(nodes, *columns.values(), strict=True)
    return {id(node): dict(zip(columns, row, strict=True)) for node, *row in rows}


def _rankings(scores: Floats, arms: Ints, detail: _Detail) -> list[dict[str, list[list[int]]]]:
    """For each leaf's draws: the runners-up, under the arm that came first."""
    filled = ~np.isnan(scores[:, :, 0])
    leaf, draw = np.nonzero(filled & (np.cumsum(filled, axis=1) <= detail.rankings))
    ranked = arms[np.argsort(-scores[leaf, draw], axis=1)[:, : detail.ranking_length + 1]]
    keys = leaf * (arms[-1] + 1) + ranked[:, 0]
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    lists, bounds = ranked[order, 1:].tolist(), [*firsts.tolist(), len(order)]
    rankings: list[dict[str, list[list[int]]]] = [{} for _ in scores]
    owners = zip(leaf[order[firsts]].tolist(), ranked[order[firsts], 0].tolist(), strict=True)
    for index, (owner, winner) in enumerate(owners):
        rankings[owner][str(winner)] = lists[bounds[index] : bounds[index + 1]]
    return rankings


def _tree(node: Node, leaves: dict[int, Any]) -> dict[str, Any]:
    dimension = node.dimension
    if dimension is None:
        return leaves[id(node)]
    children = {code: _tree(child, leaves) for code, child in node.children.items()}
    if dimension.numeric:
        # The bins with no child are served by the default, and a run of them needs no edges.
        bins = [code if code in children else MISSING for code in range(1, dimension.size)]
        cuts = [at for at in range(1, len(bins)) if bins[at] != bins[at - 1]]
        codes = [bins[at] for at in (0, *cuts)]
        branch: dict[str, Any] = {"edges": [dimension.edges[at - 1] for at in cuts]}
    else:
        codes = [code for code in children if code != MISSING]
        branch = {"values": {dimension.categories[code - 1]: at for at, code in enumerate(codes)}}
    listed = [children[code] for code in (*codes, MISSING)]
    return {"field": dimension.name, **branch, "children": listed, "default": len(codes)}
