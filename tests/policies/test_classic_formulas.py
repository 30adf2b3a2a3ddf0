import numpy as np
import pytest
from scipy import integrate, stats

from tests.learning.traffic import Learned, clicked

ROWS = clicked("a", 1000, 50) + clicked("b", 100, 4) + clicked("c", 900, 18)


def shares(**policy):
    return Learned({"arms": ["a", "b", "c"], "policy": policy, "explore": 0}, ROWS).shares()


@pytest.mark.parametrize(("anneal", "epsilon"), [(None, 0.3), (2000, 0.15)])
def test_epsilon_greedy(anneal, epsilon):
    expected = {"a": 1 - 2 * epsilon / 3, "b": epsilon / 3, "c": epsilon / 3}
    found = shares(name="epsilon-greedy", epsilon=0.3, anneal=anneal)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("anneal", "temperature"), [(None, 0.5), (2000, 0.25)])
def test_softmax(anneal, temperature):
    weights = np.exp(np.array([1, 0.8, 0.4]) / temperature)
    found = shares(name="softmax", temperature=0.5, anneal=anneal)
    assert list(found.values()) == pytest.approx(weights / weights.sum(), abs=1e-4)


def test_upper_bounds_favour_the_doubtful_arm_until_the_doubt_is_discounted():
    assert shares(name="ucb1")["b"] == shares(name="bayes-ucb")["b"] == 1
    assert shares(name="ucb1", bonus=0.01)["a"] == shares(name="bayes-ucb", quantile=0.5)["a"] == 1


def test_beta_thompson_gives_the_chance_of_being_best():
    a, b, c = stats.beta(51, 951), stats.beta(5, 97), stats.beta(19, 883)
    chance, _ = integrate.quad(lambda x: b.pdf(x) * a.cdf(x) * c.cdf(x), 0, 0.3)
    error = np.sqrt(chance * (1 - chance) / 2048)
    assert shares(name="beta-thompson")["b"] == pytest.approx(chance, abs=4 * error)


def test_fixed_keeps_its_split():
    found = shares(name="fixed", weights={"a": 0, "b": 3, "c": 1})
    assert found == {"a": 0, "b": 0.75, "c": 0.25}
