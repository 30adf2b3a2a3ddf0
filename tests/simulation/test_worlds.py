import numpy as np
import pytest

from engine.campaigns import parse_campaign
from engine.simulation.player import CampaignPlayer
from evaluation.worlds import Choices, World, play
from policies.settings import DAY_MS, HOUR_MS, Windows


class Always:
    def __init__(self, arm):
        self.arm, self.news = arm, []

    def choose(self, requests):
        size = len(requests.ts)
        return Choices(np.full(size, self.arm), np.ones(size), np.zeros(size, bool))

    def learn(self, news):
        self.news.append(news)


def test_regret_is_the_gap_to_the_best_arm():
    world = World(("a", "b"), 5, 100, click_rates=np.array([0.1, 0.3]))
    score = play(world, Always(0), "clicks", Windows(), seed=0)
    totals = [it.sum() for it in (score.earned, score.policy_regret, score.even_regret)]
    assert totals == pytest.approx([50, 100, 50])


def test_outcomes_come_in_their_time_and_at_the_stated_rate():
    world = World(
        ("a",), 60, 2000, DAY_MS, click_rates=0.1, conversion_rates=0.3, median_delays_ms=DAY_MS
    )
    player, windows = Always(0), Windows(view_ms=6 * HOUR_MS)
    score = play(world, player, "conversions", windows, seed=0)
    for news in player.news:
        arrivals = news.converted.ts + news.conversion_delays_ms
        assert ((news.now_ms - DAY_MS < arrivals) & (arrivals <= news.now_ms)).all()
    closed = sum((news.converted.numbers < 100_000).sum() for news in player.news)
    expected = score.earned[:50].sum()
    assert closed == pytest.approx(expected, abs=4 * np.sqrt(expected))


def test_a_campaign_learns_each_context_and_counts_all_that_it_heard():
    world = World(
        ("a", "b"),
        20,
        500,
        click_rates=np.array([[0.2, 0.1], [0.1, 0.2]]),
        conversion_rates=0.02,
        contexts=({"os": "x"}, {"os": "y"}),
        eligible=0.8,
    )
    campaign = parse_campaign("spring", {"arms": ["a", "b"], "context": {"os": "category"}})
    player = CampaignPlayer(campaign, world, seed=0)
    score = play(world, player, "clicks", campaign.windows, seed=0)
    assert score.policy_regret.sum() < 0.2 * score.even_regret.sum()
    totals = player.learner.tallies.totals().values()
    assert sum(it.impressions for it in totals) == 10_000
    earned = score.earned.sum()
    assert sum(it.clicks for it in totals) == pytest.approx(earned, abs=4 * np.sqrt(earned))
