"""Simulated traffic with known rates, and the regret of whoever plays in it."""

from evaluation.worlds.play import Choices, Decisions, News, Player, Requests, Score, play
from evaluation.worlds.world import Effect, World

__all__ = [
    "Choices",
    "Decisions",
    "Effect",
    "News",
    "Player",
    "Requests",
    "Score",
    "World",
    "play",
]
