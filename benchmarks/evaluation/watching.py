"""A/A experiments through the engine's own sums, as `status` and `report` see them.

Everything that makes a false winner is on at once: traffic follows the leading arm, the rate
drifts, users return and differ widely, and one arm's conversions take three times as long.
The delay curves are learned, as they are live.
"""

import numpy as np
import pyarrow as pa

from engine.attribution.decisions import TermsColumn, terms_of
from engine.attribution.judge import NONE, Verdicts
from engine.attribution.tallying import signed_tallies
from engine.campaigns import parse_campaign
from engine.experiments.alarms import mismatches
from engine.experiments.arms import ArmSums
from engine.experiments.groups import experiment_status
from engine.experiments.measures import Measures
from engine.experiments.measuring import signed_measures
from engine.experiments.observed import Observed
from engine.experiments.watch import Watch
from evaluation.experiments.lift import lifts
from evaluation.experiments.strata import Strata
from policies.settings import HOUR_MS, Progress
from policies.tallies import Tallies
from state.columns import labels

ARMS, GROUPS = ["a", "b", "c", "d"], ["control", "main"]
START_MS, WINDOW_MS, RATE, EXPLORE, CONTROL_SHARE = 1_767_225_600_000, 12 * HOUR_MS, 0.05, 0.2, 0.3
CAMPAIGN = parse_campaign(
    "same",
    {
        "arms": ARMS,
        "goal": "conversions",
        "explore": EXPLORE,
        "windows": {"view": "12h", "conversion": "12h"},
        "experiment": {"control": {"share": CONTROL_SHARE}},
    },
)
_ROW = np.dtype(
    [*((it, "i8") for it in ("ts", "arm", "group", "user", "arrival")), ("chance", "f4")]
)


def verdicts(rows: np.ndarray, converted: int) -> Verdicts:
    """The first `converted` rows have their conversions."""
    zeros, never = np.zeros(len(rows), np.int64), np.full(len(rows), NONE)
    batch = pa.record_batch(
        {
            "terms": labels(zeros, [terms_of("same", CAMPAIGN)]),
            "arm": labels(rows["arm"], ARMS),
            "group": labels(rows["group"], GROUPS),
            "cell": labels(zeros, ["{}"]),
            "offer": labels(zeros, ['["a","b","c","d"]']),
            "slice": zeros.astype(np.int8),
            "propensity": rows["chance"].copy(),
            "user": rows["user"].copy(),
            "cost_micros": zeros,
        }
    )
    arrivals = np.where(np.arange(len(rows)) < converted, rows["arrival"], NONE)
    return Verdicts(
        batch, TermsColumn(batch), rows["ts"].copy(), never, arrivals, zeros, zeros, None, None
    )


def false_alarms(seed: int, looks: int = 100, rows: int = 1000) -> np.ndarray:
    """Whether a winning group, a winning arm, and a mismatch were ever reported."""
    rng, people = np.random.default_rng(seed), looks * rows // 10
    keenness, activity = rng.beta(0.2, 0.2 / RATE - 0.2, people), rng.lognormal(0, 1, people)
    hashes, group_of = rng.integers(1, 2**62, people), 1 * (rng.random(people) > CONTROL_SHARE)
    visitors = rng.choice(people, (looks, rows), p=activity / activity.sum())
    tallies, measures, waiting = Tallies(), Measures(), np.zeros(0, _ROW)
    leader, alarms = 0, np.zeros(3, bool)
    for look, users in enumerate(visitors):
        now_ms, new = START_MS + (look + 1) * HOUR_MS, np.zeros(rows, _ROW)
        new["ts"] = now_ms - HOUR_MS + np.arange(rows) * HOUR_MS // rows
        new["user"], new["group"] = hashes[users], group_of[users]
        main = new["group"] == 1
        new["arm"] = np.where(
            main & (rng.random(rows) > EXPLORE), leader, rng.integers(4, size=rows)
        )
        new["chance"] = np.where(main, EXPLORE / 4 + (1 - EXPLORE) * (new["arm"] == leader), 0.25)
        delays = rng.beta(1, np.where(new["arm"] == 1, 3, 11)) * WINDOW_MS
        new["arrival"] = new["ts"] + delays
        converts = rng.random(rows) < keenness[users] * (1 + 0.3 * np.sin(look / 8))
        waiting = np.r_[waiting, new[converts]]
        due, waiting = waiting[waiting["arrival"] < now_ms], waiting[waiting["arrival"] >= now_ms]
        both = np.r_[due, new]
        before, after = verdicts(due, 0), verdicts(both, len(due))
        tallies = tallies.add(pa.table(signed_tallies(before, after)), 0)
        known = np.arange(len(both)) < len(due)
        measures = measures.add(pa.table(signed_measures(before, after, known)), 0)

        observed = Observed(CAMPAIGN, tallies, measures.sheet, Progress(now_ms, now_ms, now_ms))
        arms, watch = ArmSums(observed), Watch()
        sums = arms.published()
        strata = Strata(tuple(ARMS), np.array(sums["eras"]), np.ones(4), np.array(sums["doubt"]))
        outcomes = strata.among(range(4))
        leader = int(outcomes.means.argmax())
        alarms |= [
            experiment_status(observed, watch)["groups"]["main"]["verdict"] in ("better", "worse"),
            any(it.verdict != "undecided" for it in lifts(outcomes, "a").values()),
            any(mismatches(observed, arms, watch, withdrawn=False)),
        ]
    return alarms


def report(seeds: range) -> None:
    group, arm, mismatch = np.sum([false_alarms(seed) for seed in seeds], axis=0)
    print(f"{len(seeds):,} A/A runs through the engine's sums, each looked at 100 times")
    print(f"Ever a winning group: {group}. Ever a winning arm: {arm}. Ever a mismatch: {mismatch}.")
