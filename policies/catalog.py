"""The policies by name. Each is one module in `policies.rules`, which defines `POLICY`."""

import pkgutil
from dataclasses import Field, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from policies import rules

if TYPE_CHECKING:
    from numpy.random import Generator

    from policies.allocation import Allocation, Beliefs

DEFAULT_POLICY = "thompson"


class Policy(Protocol):
    """A frozen dataclass, whose fields are made by `parameter`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def allocate(self, beliefs: "Beliefs", rng: "Generator") -> "Allocation":
        """Shares out each context's traffic among the arms of `beliefs`."""


def parameter(default: float | None, low: float, high: float, per_arm: bool = False) -> Any:
    """A number that a campaign may set within bounds; or one for each arm, by name."""
    return field(default=default, metadata={"range": (low, high), "per_arm": per_arm})


def choice(*options: str) -> Any:
    """One of some words, by default the first."""
    return field(default=options[0], metadata={"options": options})


@cache
def policy_names() -> tuple[str, ...]:
    return tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(rules.__path__))


def policy_class(name: str) -> type[Policy]:
    return import_module(f"{rules.__name__}.{name.replace('-', '_')}").POLICY


def policy_name(policy: Policy) -> str:
    return type(policy).__module__.rpartition(".")[2].replace("_", "-")
