"""Checks a campaign's `experiment`."""

from collections.abc import Callable, Sequence

from engine.campaigns.experiment import CHALLENGER, CONTROL, Experiment, Group
from engine.campaigns.setting import Setting, suggestion
from engine.errors import InputError
from policies.catalog import Policy
from policies.settings import ContextField

_EXAMPLE = "{control: {share: 0.1}, challenger: {share: 0.2, policy: softmax}}"
_LEARNING_KEYS = ("policy", "explore", "context")


def parse_experiment(
    setting: Setting,
    arms: Sequence[str],
    context: Sequence[ContextField],
    parse_policy: Callable[[Setting], Policy],
) -> Experiment:
    if setting.absent:
        return Experiment()
    keys = setting.keys((CONTROL, CHALLENGER, "learning", "guardrail", "salt"), _EXAMPLE)
    fields = [it.name for it in context]
    groups = tuple(
        _parse_group(name, keys[name], arms, fields, parse_policy)
        for name in (CONTROL, CHALLENGER)
        if not keys[name].absent
    )
    if not groups:
        setting.refuse(f"give a control or a challenger, such as {_EXAMPLE}")
    experiment = Experiment(
        groups,
        not keys["learning"].absent and keys["learning"].one_of(("own", "shared")) == "shared",
        _parse_guardrail(keys["guardrail"]),
        "" if keys["salt"].absent else keys["salt"].name(),
    )
    if min(experiment.shares.values()) < 0:
        total = sum(group.share for group in groups)
        raise InputError(f"{setting.place}: the shares sum to {total:g}; lower them to at most 1")
    if experiment.guardrail is not None and not experiment.group(CHALLENGER):
        keys["guardrail"].refuse("it withdraws a challenger, so add one or take it out")
    return experiment


def _parse_group(
    name: str,
    setting: Setting,
    arms: Sequence[str],
    fields: Sequence[str],
    parse_policy: Callable[[Setting], Policy],
) -> Group:
    keys = setting.keys(("share", "arm", *_LEARNING_KEYS), "{share: 0.1}")
    # The policy document counts shares in millionths.
    share = round(keys["share"].share(0.0), 6)
    if not 0 < share < 1:
        keys["share"].refuse("use a share above 0 and below 1, such as 0.1")
    if keys["policy"].absent:
        if name == CHALLENGER and keys["arm"].absent:
            keys["policy"].refuse("give the challenger a policy, or an arm")
        for key in _LEARNING_KEYS:
            if not keys[key].absent:
                keys[key].refuse("it needs a policy beside it, such as thompson")
        return Group(name, share, None if keys["arm"].absent else _among(keys["arm"], arms))
    if not keys["arm"].absent:
        keys["arm"].refuse("give either an arm or a policy")
    return Group(
        name,
        share,
        policy=parse_policy(keys["policy"]),
        explore=None if keys["explore"].absent else keys["explore"].share(0.0),
        context=_parse_fields(keys["context"], fields),
    )


def _parse_fields(setting: Setting, declared: Sequence[str]) -> tuple[str, ...] | None:
    if setting.absent:
        return None
    items = [] if setting.value == [] else setting.items("[device]")
    if items and not declared:
        setting.refuse("declare these fields in the campaign's context first")
    return tuple(sorted({_among(item, declared) for item in items}))


def _among(setting: Setting, known: Sequence[str]) -> str:
    if (name := setting.name()) not in known:
        setting.refuse(suggestion(name, known))
    return name


def _parse_guardrail(setting: Setting) -> float | None:
    if isinstance(setting.value, dict):
        return setting.keys(("margin",), "{margin: 0.05}")["margin"].share(0.0)
    return 0.0 if setting.flag() else None
