"""A million combinations: which search finds a draw's best, and what a campaign of them learns."""

import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from banditstream import Client
from benchmarks.regret.features.worlds import Creatives
from engine.campaigns import parse_campaign
from engine.learning import Progress, campaign_status, fit, policy_document
from evaluation.worlds.world import CLICK_DELAY_MS, START_MS
from policies.features.parts import Parts
from policies.features.search import Landscapes, climb
from policies.settings import HOUR_MS
from policies.tallies import TALLY_SCHEMA, Tallies

PARTS, OPTIONS = 6, 10


def _everything() -> np.ndarray:
    return np.indices([OPTIONS] * PARTS, np.int8).reshape(PARTS, -1).T


def anneal(land: Landscapes, rng: np.random.Generator, chains: int = 8) -> np.ndarray:
    """Redraws one part at a time as it cools, and ends by climbing."""
    chosen = rng.integers(OPTIONS, size=(len(land.mains[0]), chains, PARTS))
    for heat in np.linspace(0.12, -0.03, 12).clip(0):
        for part in range(PARTS):
            worth = land.options(chosen, part)
            chosen[..., part] = (worth + heat * rng.gumbel(size=worth.shape)).argmax(2)
    return chosen[np.arange(len(chosen)), land.heights(chosen).argmax(1)]


def evolve(
    land: Landscapes, rng: np.random.Generator, size: int = 48, ages: int = 40
) -> np.ndarray:
    """Tournaments, uniform crossover and mutation, keeping the best so far."""
    draw = np.arange(len(land.mains[0]))[:, None]
    people = rng.integers(OPTIONS, size=(len(draw), size, PARTS))
    for _ in range(ages):
        heights = land.heights(people)
        best = people[draw[:, 0], heights.argmax(1)]
        a, b = rng.integers(size, size=(2, 2, len(draw), size))
        parents = people[draw, np.where(heights[draw, a] > heights[draw, b], a, b)]
        people = np.where(rng.random(people.shape) < 0.5, *parents)
        mutants = rng.integers(OPTIONS, size=people.shape)
        people = np.where(rng.random(people.shape) < 1 / PARTS, mutants, people)
        people[:, 0] = best
    return best


SEARCHES: dict[str, Callable[[Landscapes, np.random.Generator], np.ndarray]] = {
    "hill climbing": climb,
    "annealing": anneal,
    "genetic": evolve,
}


def compare_searches(draws: int = 60) -> dict[str, tuple[float, float]]:
    """How often each finds the best that listing finds, and its CPU milliseconds for a draw."""
    rng, parts = np.random.default_rng(5), Parts(Creatives(0, PARTS, OPTIONS, 0).parts)
    spreads = np.repeat([0.2, 0.08], [PARTS * 9, 15 * 81])
    coefficients = spreads * rng.standard_normal((draws, len(spreads)))
    land = Landscapes.of(parts, coefficients)
    peaks = np.zeros(draws)
    for draw in range(draws):
        grid = np.zeros([OPTIONS] * PARTS, np.float32)
        for axes, table in [
            *(((at,), it) for at, it in enumerate(land.mains)),
            *land.pairs.items(),
        ]:
            grid += table[draw].reshape([OPTIONS if at in axes else 1 for at in range(PARTS)])
        peaks[draw] = grid.max()
    results = {}
    for name, search in SEARCHES.items():
        started = time.process_time()
        found = land.heights(search(land, rng)[:, None])[:, 0]
        results[name] = (
            np.mean(found > peaks - 1e-4),
            1000 * (time.process_time() - started) / draws,
        )
    return results


def learn_a_million(seed: int, steps: int = 15, requests: int = 10_000) -> tuple[float, float]:
    """The last step's share of the best combination's gain, and the slowest refit's CPU seconds."""
    creatives, rng = Creatives(seed, PARTS, OPTIONS, 12), np.random.default_rng([seed, 1])
    campaign = parse_campaign("bench", {"parts": creatives.parts})
    tallies, slowest = Tallies(), 0.0
    for step in range(steps):
        now_ms, started = START_MS + step * HOUR_MS, time.process_time()
        fitted = fit(campaign, tallies, Progress(now_ms, now_ms, now_ms))
        client = Client.from_documents([policy_document(campaign, fitted, step)])
        campaign_status("bench", campaign, tallies, fitted)
        slowest = max(slowest, time.process_time() - started)
        arms = pa.array(
            client.choose_many("bench", range(step * requests, (step + 1) * requests)).arms
        )
        arms = arms.dictionary_encode()
        chosen = np.array(list(map(campaign.parts.combination, arms.dictionary.to_pylist())))
        rates = creatives.rates(chosen)[arms.indices]
        click_ms = np.where(rng.random(requests) < rates, CLICK_DELAY_MS, -1)
        row = ("{}", "policy", "", now_ms, None, -1, 0, 1, 0)
        columns = [click_ms if it is None else [it] * requests for it in row]
        tallies = tallies.add(pa.table([arms, *columns], schema=TALLY_SCHEMA), now_ms, sampled=True)
    everything = creatives.rates(_everything())
    return (rates.mean() - everything.mean()) / (everything.max() - everything.mean()), slowest
