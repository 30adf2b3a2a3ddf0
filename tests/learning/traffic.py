"""Tally rows written by hand, and the learner's answers to them."""

import numpy as np
import orjson
import pyarrow as pa

from banditstream import Client
from engine.campaigns import parse_campaign
from engine.learning import Progress, campaign_status, fit, policy_document
from policies.settings import MINUTE_MS
from policies.tallies import TALLY_SCHEMA, Tallies

T0 = 1_767_225_600_000


def row(
    arm, decisions=1, at=0, context=None, click=-1, conversion=-1, value=0, slice="policy", cost=0
):
    """`at` counts milliseconds from T0. `value` and `cost` are those of each decision."""
    cell = orjson.dumps(context or {}, option=orjson.OPT_SORT_KEYS).decode()
    cohort = int(T0 + at) // MINUTE_MS * MINUTE_MS
    return (
        arm,
        cell,
        slice,
        "",
        cohort,
        click,
        int(conversion),
        round(value * 1e6),
        int(decisions),
        round(cost * 1e6) * int(decisions),
    )


def clicked(arm, impressions, clicks, **where):
    return [row(arm, impressions - clicks, **where), row(arm, clicks, click=3000, **where)]


def orders(arm, impressions, values, **where):
    sizes, counts = np.unique(values, return_counts=True)
    return [row(arm, impressions - len(values), **where)] + [
        row(arm, count, conversion=60_000, value=size, **where)
        for size, count in zip(sizes.tolist(), counts, strict=True)
    ]


def table(rows):
    columns = list(zip(*rows, strict=True)) or [[]] * len(TALLY_SCHEMA)
    return pa.table([list(column) for column in columns], schema=TALLY_SCHEMA)


def tallied(rows, now=0):
    return Tallies().add(table(rows), T0 + now)


class Learned:
    """A campaign fitted to some rows. By default every feed is read to ten days past the last."""

    def __init__(self, spec, rows, now=None, progress=None, prior_tallies=None):
        self.campaign = parse_campaign("spring", spec)
        if now is None:
            now = max((it[4] for it in rows), default=T0) - T0 + 10 * 86_400_000
        self.tallies = Tallies().add(
            table(rows), 0, self.campaign.arm_names, sampled=self.campaign.sampled
        )
        progress = progress or Progress(T0 + now, T0 + now, T0 + now)
        self.fit = fit(self.campaign, self.tallies, progress, prior_tallies)
        self.document = policy_document(self.campaign, self.fit, 1)
        self.status = campaign_status("spring", self.campaign, self.tallies, self.fit)
        self.client = Client.from_documents([orjson.dumps(self.document)])

    def shares(self, context=None, **request):
        return self.client.probabilities("spring", context, **request)

    def rate(self, arm):
        return self.status["arms"][arm]["rate"]

    def warned(self, words):
        return any(words in warning for warning in self.status["warnings"])
