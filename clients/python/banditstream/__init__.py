"""Draws arms from the policies that a Banditstream engine publishes."""

from banditstream.client import Client
from banditstream.errors import BadDocument, NoChoice, Unavailable
from banditstream.results import Choice, Choices, Health, ProbabilityTable, Rate
from banditstream.sender import EventSender

__all__ = [
    "BadDocument",
    "Choice",
    "Choices",
    "Client",
    "EventSender",
    "Health",
    "NoChoice",
    "ProbabilityTable",
    "Rate",
    "Unavailable",
]
