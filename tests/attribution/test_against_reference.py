"""Counts are a function of the set of events, whatever their order, batching or repetition."""

import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference import Rules, attribute
from tests.support.rig import Rig
from tests.support.traffic import CAMPAIGNS, RULES, START, edges, traffic

# Few ids and times, so that events collide on every edge of every window.
ids = st.sampled_from(["a", "b", 1, "1"])
delays = st.sampled_from(sorted({edge for it in [*RULES.values(), Rules()] for edge in edges(it)}))
outcome = {"id": ids, "ts": delays.map(lambda delay: START + delay)}
impressions = st.fixed_dictionaries(
    {
        "id": ids,
        "ts": st.sampled_from([START, START + 1, "2025-01-01T01:00:00+01:00"]),
        "campaign": st.sampled_from([*RULES, "unapplied"]),
        "arm": st.sampled_from(["red", "7", 7, "stranger"]),
    },
    optional={
        "slice": st.sampled_from(["explore", "policy"]),
        "context": st.fixed_dictionaries({"device": st.sampled_from(["ios", "tv"])}),
    },
)
conversions = st.fixed_dictionaries(
    outcome,
    optional={
        "conversion_id": st.sampled_from(["x", 5, "5"]),
        "value": st.sampled_from([0, 0.1, 12.5, -3]),
    },
)
events = st.one_of(
    st.tuples(st.just("impressions"), impressions),
    st.tuples(st.just("clicks"), st.fixed_dictionaries(outcome)),
    st.tuples(st.just("conversions"), conversions),
)


def with_user(impression):
    """Copies that tie are settled by a keyed hash of the user, which the reference cannot know."""
    return impression | {"user": "v" if impression["arm"] == "stranger" else "u"}


near = st.sampled_from([START + delay for delay in edges(RULES["flash"], refunds=True)])
by_user = {"user": st.sampled_from("uuv"), "advertiser": st.sampled_from(["acme", "zenith"])}
stated = {
    "value": st.sampled_from([0, 0.1, 12.5]),
    "type": st.sampled_from(["purchase", "signup", "visit"]),
    "currency": st.sampled_from(["USD", "EUR", "JPY"]),
}
order = {"ts": near, "conversion_id": st.sampled_from("xy")}
restated = stated | {"revision": st.integers(0, 2), "retracted": st.booleans()}
orders = st.one_of(
    st.fixed_dictionaries(order | by_user, optional=restated),
    st.fixed_dictionaries(order | {"id": ids}, optional=restated),
    st.fixed_dictionaries(order | {"advertiser": st.just("acme"), "retracted": st.just(True)}),
    st.fixed_dictionaries({"ts": near} | by_user, optional=stated),
)
touches_and_orders = st.tuples(
    st.lists(st.tuples(st.just("impressions"), impressions.map(with_user)), min_size=2, max_size=6),
    st.lists(
        st.tuples(st.just("clicks"), st.fixed_dictionaries({"id": ids, "ts": near})), max_size=4
    ),
    st.lists(st.tuples(st.just("conversions"), orders), min_size=3, max_size=12),
).map(lambda kinds: [event for kind in kinds for event in kind])


def scramble(sent, dice, batches):
    sent = sent + dice.choices(sent, k=len(sent) // 3)
    dice.shuffle(sent)
    cuts = sorted(dice.randrange(len(sent) + 1) for _ in range(batches - 1))
    return [sent[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.parametrize(
    "sets",
    [st.lists(events, min_size=6, max_size=30), touches_and_orders],
    ids=["windows", "refunds and users"],
)
@settings(max_examples=50)
@given(data=st.data(), dice=st.randoms(use_true_random=False), batch_count=st.integers(1, 5))
def test_colliding_events_count_as_the_reference_counts_them(sets, data, dice, batch_count):
    sent = data.draw(sets)
    batches = scramble(sent, dice, batch_count)
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), CAMPAIGNS) as rig:
        for batch in batches:
            rig.feed(batch)
        assert rig.results() == attribute(RULES, [event for batch in batches for event in batch])


@pytest.mark.parametrize(("seed", "batch_count"), [(1, 1), (2, 7), (3, 60)])
def test_untidy_traffic_counts_alike_across_batches_restarts_and_wipes(tmp_path, seed, batch_count):
    dice = random.Random(seed)
    batches = scramble(traffic(dice, 5_000), dice, batch_count)

    def wipe():
        shutil.rmtree(next(tmp_path.glob("state-*")))

    with Rig(tmp_path, CAMPAIGNS) as rig:
        for number, batch in enumerate(batches):
            rig.feed(batch)
            if number % 5 == 2:
                rig.restart(wipe) if number % 2 else rig.restart()
        assert rig.results() == attribute(RULES, [event for batch in batches for event in batch])
