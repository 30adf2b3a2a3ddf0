import numpy as np
import pytest

from engine.campaigns import parse_campaign
from engine.errors import InputError
from engine.learning import needs_refit
from engine.learning.exclusions import admitted
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS
from policies.tallies import Tallies
from tests.learning.traffic import T0, Learned, clicked, orders, row, table

SPEC = {"arms": ["a", "b"], "context": {"site": "category"}}
BOTS = {"exclude": {"bots": {"where": {"site": "bots"}}}}


def during(start, end, **more):
    return {"exclude": {"outage": {"from": T0 + start, "until": T0 + end, **more}}}


def hour(at, a=30, b=20, site="news"):
    where = {"at": at, "context": {"site": site}}
    return clicked("a", 1000, a, **where) + clicked("b", 1000, b, **where)


def test_a_context_value_is_left_out_and_lifetime_counts_stay():
    clean = [it for at in range(6) for it in hour(at * HOUR_MS)]
    dirty = clean + [it for at in range(6) for it in hour(at * HOUR_MS, 0, 900, "bots")]
    assert Learned(SPEC, dirty).rate("b")["mean"] > 0.3
    learned = Learned(SPEC | BOTS, dirty)
    assert learned.document == Learned(SPEC, clean).document
    assert learned.status["arms"]["b"]["clicks"] == 6 * 920
    excluded = learned.status["excluded"]["bots"]
    assert (excluded["impressions"], excluded["clicks"], excluded["widened"]) == (
        12_000,
        5400,
        False,
    )
    assert not learned.status["warnings"]
    assert needs_refit(learned.campaign, parse_campaign("spring", SPEC))
    assert parse_campaign("spring", learned.campaign.spec) == learned.campaign


def test_values_and_costs_go_with_their_impressions():
    clean = orders("a", 9000, [20] * 90, cost=0.1, context={"site": "news"})
    fake = orders("a", 5000, [500] * 400, cost=3, context={"site": "bots"})
    spec = SPEC | {"goal": "profit"}
    assert Learned(spec | BOTS, clean + fake).rate("a") == Learned(spec, clean).rate("a")


def test_a_period_and_a_value_together_spare_the_rest():
    rows = [it for at in range(6) for site in "xy" for it in hour(at * HOUR_MS, site=site)]
    learned = Learned(SPEC | during(HOUR_MS, 3 * HOUR_MS, where={"site": "x"}), rows)
    assert learned.status["excluded"]["outage"]["impressions"] == 4000
    assert learned.fit.model.impressions.sum() == 20_000


def test_merged_periods_are_left_out_whole_and_status_says_so():
    rows = [it for at in range(5 * 24) for it in hour(at * HOUR_MS)]
    status = Learned(SPEC | during(DAY_MS + HOUR_MS, DAY_MS + 2 * HOUR_MS), rows).status
    excluded = status["excluded"]["outage"]
    assert (excluded["from_ms"], excluded["until_ms"]) == (T0 + DAY_MS, T0 + 2 * DAY_MS)
    assert excluded["widened"] and excluded["impressions"] == 24 * 2000
    ancient = Learned(SPEC | during(0, HOUR_MS), rows + hour(100 * DAY_MS))
    assert ancient.warned("among the oldest counts")


@pytest.mark.parametrize("seed", range(6))
def test_an_exclusion_takes_exactly_its_span_and_never_widens_once_declared(seed):
    rng = np.random.default_rng(seed)
    minutes = np.sort(np.append(rng.integers(0, 3000, 300), rng.integers(0, 150_000, 100)))
    start, declared = int(rng.integers(500, 1500)), [0, 2000, 20_000][seed % 3]
    asked = (start * MINUTE_MS, (start + 200) * MINUTE_MS)
    campaign = parse_campaign("spring", SPEC | during(*asked))
    tallies, spans = Tallies(), []
    for batch in np.array_split(minutes, 40):
        rows = [it for minute in batch for it in clicked("a", 3, 1, at=minute * MINUTE_MS)]
        known = batch[0] >= declared
        tallies = tallies.add(table(rows), 0, apart=campaign.excluded_spans * int(known))
        tallies = Tallies.from_bytes(tallies.to_bytes())
        rest, (excluded,) = admitted(campaign, tallies)
        spans += [excluded.span] * int(known)
    ((low, high),) = {(low - T0, high - T0) for low, high in spans}
    assert low <= asked[0] and high >= asked[1] and (declared or (low, high) == asked)
    outside = np.count_nonzero((minutes * MINUTE_MS < low) | (minutes * MINUTE_MS >= high))
    assert (rest.totals()["a"].impressions, rest.totals()["a"].clicks) == (3 * outside, outside)
    assert rest.summary.delays.counts[:, 0].sum() == outside
    # Undone, it leaves no trace.
    every = [it for minute in minutes for it in clicked("a", 3, 1, at=minute * MINUTE_MS)]
    assert tallies.add(table([]), 0) == Tallies().add(table(every), 0)


def test_an_outage_does_not_pass_for_a_fall_in_rates():
    rows = [it for at in range(6) for it in hour(at * HOUR_MS, *([0, 0] if at > 2 else [30, 20]))]
    assert Learned(SPEC, rows).rate("a")["high"] < 0.025
    learned = Learned(SPEC | {"exclude": {"outage": {"from": T0 + 3 * HOUR_MS}}}, rows)
    assert learned.rate("a")["mean"] == pytest.approx(0.03, rel=0.1)


def test_numbers_are_rounded_outward():
    rows = [row("a", 10**n, context={"bid": bid}) for n, bid in enumerate((110, 120, 130, 140))]
    spec = {"arms": ["a"], "context": {"bid": "number"}}
    for condition, impressions in (({"min": 125, "max": 135}, 110), ([129, 140], 1010)):
        learned = Learned(spec | {"exclude": {"odd": {"where": {"bid": condition}}}}, rows)
        assert learned.status["excluded"]["odd"]["impressions"] == impressions


def test_a_value_that_may_have_been_folded_takes_the_missing_ones_with_it():
    rows = [row("a", context={"site": f"s{n}"}) for n in range(2100)] + hour(0)
    learned = Learned(SPEC | BOTS, [*rows, row("a", context={"site": "bots"})])
    excluded = learned.status["excluded"]["bots"]
    assert (excluded["impressions"], excluded["with_missing"]) == (2101, ["site"])


def test_nothing_or_everything_may_match():
    assert Learned(SPEC | BOTS, hour(0)).warned("'bots' matches no impression")
    assert not Learned(SPEC | BOTS, []).status["warnings"]
    assert not Learned(SPEC | during(DAY_MS, 2 * DAY_MS), hour(0)).status["warnings"]
    learned = Learned(SPEC | BOTS, hour(0, site="bots"))
    assert learned.shares()["a"] == pytest.approx(0.5)
    assert not learned.warned("context field")


@pytest.mark.parametrize(
    ("exclusion", "message"),
    [
        ({}, "say what to exclude"),
        ({"from": "2027-03-02", "until": "2027-03-01"}, "until is '2027-03-01'; use a time after"),
        ({"where": {"sight": "x"}}, "where.sight is not in the campaign's context.*mean site"),
        ({"where": {"age": "young"}}, "use a number"),
    ],
)
def test_a_bad_exclusion_names_its_fault(exclusion, message):
    spec = {"arms": ["a"], "context": {"site": "category", "age": "number"}}
    with pytest.raises(InputError, match=message):
        parse_campaign("spring", spec | {"exclude": {"odd": exclusion}})
