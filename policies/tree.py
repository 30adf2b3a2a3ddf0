"""Groups contexts into a tree, which grows only where it changes shares or rates."""

import heapq
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from policies.arrays import Floats, Ints, sum_by, sum_rows_by
from policies.contexts import MISSING, Contexts, Dimension

TOLERANCE = 0.04
"""Contexts share a leaf if no arm's share, or log rate, is further than this from the leaf's."""
_RATE_IMPORTANCE = 0.1
_UNSEEN_IMPORTANCE = 0.02
_MAX_BRANCHES = 500


@dataclass
class Node:
    """A leaf until it is split. `members` are the contexts that it stands for."""

    members: Ints
    dimension: Dimension | None = None
    children: dict[int, "Node"] = field(default_factory=dict)
    """By code. `MISSING` is always there, and also serves the codes that are not."""

    def leaves(self) -> list["Node"]:
        return [it for child in self.children.values() for it in child.leaves()] or [self]


def grow_tree(
    contexts: Contexts, traffic: Floats, shares: Floats, logs: Floats, max_leaves: int
) -> Node:
    """Splits the most valuable node first, so a small `max_leaves` costs the least it can."""
    grower = _Grower(contexts, traffic, shares, logs)
    root = Node(np.arange(len(contexts)))
    order, leaves = count(), 1
    queue = [(0.0, next(order), 1.0, root, tuple(range(len(contexts.dimensions))))]
    for _ in range(_MAX_BRANCHES):
        if not queue or leaves >= max_leaves:
            break
        _, _, importance, node, fields = heapq.heappop(queue)
        used, uneven = grower.split(node, fields, max_leaves - leaves)
        leaves += max(len(node.children) - 1, 0)
        rest = tuple(index for index in fields if index != used)
        for child, loss in uneven if rest else ():
            weight = importance * (_UNSEEN_IMPORTANCE if child.members is node.members else 1)
            heapq.heappush(queue, (-weight * loss, next(order), weight, child, rest))
    return root


class _Grower:
    def __init__(self, contexts: Contexts, traffic: Floats, shares: Floats, logs: Floats) -> None:
        self.contexts, self.traffic = contexts, traffic
        self.features = np.hstack([shares, logs])
        self.importance = np.repeat(
            [1.0, _RATE_IMPORTANCE / logs.shape[1]], [shares.shape[1], logs.shape[1]]
        )

    def split(
        self, node: Node, fields: tuple[int, ...], room: int
    ) -> tuple[int | None, list[tuple[Node, float]]]:
        """Splits on the best field. Gives it, and the children that are uneven, with their loss."""
        members = node.members
        traffic, features = self.traffic[members], self.features[members]
        features = features - traffic @ features / traffic.sum()
        unlike = np.abs(features).max(1) > TOLERANCE
        if not unlike.any():
            return None, []
        best = None
        for index in fields:
            codes, group = np.unique(self.contexts.codes[members, index], return_inverse=True)
            if len(codes) > 1:
                weights = sum_by(group, traffic, len(codes))
                means = (
                    sum_rows_by(group, traffic[:, None] * features, len(codes)) / weights[:, None]
                )
                gains = weights * (means**2 @ self.importance)
                if best is None or gains.sum() > best[0]:
                    best = (gains.sum(), index, codes, group, means, gains)
        if best is None:
            return None, []
        _, index, codes, group, means, gains = best
        node.dimension = self.contexts.dimensions[index]

        within = features - means[group]
        losses = sum_by(group, traffic * (within**2 @ self.importance), len(codes))
        uneven = sum_by(group, 1.0 * (np.abs(within).max(1) > TOLERANCE), len(codes)) > 0
        # A value needs no child if the default serves it as well, which is so only if the default
        # is the node's average. Bins are few, and a document has to list them all.
        needed = sum_by(group, 1.0 * unlike, len(codes)) > 0
        needed |= codes[0] == MISSING or node.dimension.numeric
        worth = np.where(codes == MISSING, np.inf, gains + losses)
        chosen = np.argsort(-worth, kind="stable")
        chosen = np.sort(chosen[needed[chosen]][:room])
        by_group = members[np.argsort(group, kind="stable")]
        bounds = np.append(0, np.cumsum(np.bincount(group))).tolist()
        found = []
        for place, code in zip(chosen.tolist(), codes[chosen].tolist(), strict=True):
            node.children[code] = Node(by_group[bounds[place] : bounds[place + 1]])
            if uneven[place]:
                found.append((node.children[code], float(losses[place])))
        if MISSING not in node.children:
            # An unseen value is served as the average one is, by the other fields.
            node.children[MISSING] = Node(members)
            if uneven.any():
                found.append((node.children[MISSING], float(losses.sum())))
        return index, found
