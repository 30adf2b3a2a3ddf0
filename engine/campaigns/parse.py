"""Checks one campaign's settings."""

import math
from dataclasses import fields
from itertools import pairwise
from typing import Any, cast, get_args

import orjson

from engine.campaigns.arms import parse_arms, parse_cap
from engine.campaigns.campaign import DEFAULT_EXPLORE, DEFAULT_WINDOWS, Campaign
from engine.campaigns.crediting import parse_crediting
from engine.campaigns.exclusions import parse_exclusions
from engine.campaigns.parse_experiment import parse_experiment
from engine.campaigns.parts import combined, parse_combinations, parse_parts
from engine.campaigns.personalising import check_policies, usual_policy
from engine.campaigns.setting import Setting, suggestion
from engine.errors import InputError
from policies.catalog import DEFAULT_POLICY, Policy, policy_class, policy_names
from policies.settings import MINUTE_MS, VALUED_GOALS, ContextField, Goal, Prior, Windows

MAX_FIELDS = 32
MAX_EDGES = 100
MAX_SPEC_BYTES = 200_000
"""Leaves most of a policy document, and of a status record, for what is learned."""

_KEYS = ("arms", "goal", "context", "policy", "explore", "windows", "half_life", "prior", "paused")
_MEASURING_KEYS = ("experiment", "archive", "auctions")
_FEATURE_KEYS = ("parts", "exclude_parts", "fatigue", "frequency_cap")
_CREDITING_KEYS = ("conversions", "advertiser")


def parse_campaign(name: str, spec: object) -> Campaign:
    """Takes any JSON value, and raises `InputError` unless it is a sound campaign."""
    name = Setting("a campaign's name", name).name()
    setting = Setting("", None).child(name, spec)
    keys = setting.keys(
        (*_KEYS, *_MEASURING_KEYS, *_CREDITING_KEYS, *_FEATURE_KEYS, "exclude"),
        "{arms: [red, blue]}",
    )
    parts, fatigue = parse_parts(keys["parts"], keys["exclude_parts"]), keys["fatigue"].flag()
    if parts:
        own = parse_combinations(keys["arms"], parts)
        listed = map(parts.name, parts.everything()) if parts.listed else (it.name for it in own)
        arms = combined(parts, own, listed)
    else:
        own, arms = (), parse_arms(keys["arms"])
    names = [arm.name for arm in arms]
    prior, prior_campaign = _parse_prior(keys["prior"], name)
    context = _parse_context(keys["context"])
    campaign = Campaign(
        name=name,
        arms=arms,
        goal="clicks" if keys["goal"].absent else cast(Goal, keys["goal"].one_of(get_args(Goal))),
        goal_named=not keys["goal"].absent,
        context=context,
        policy=_parse_policy(keys["policy"], names, usual_policy(parts, fatigue)),
        parts=parts,
        combinations=own,
        fatigue=fatigue,
        frequency_cap=parse_cap(keys["frequency_cap"]),
        explore=keys["explore"].share(DEFAULT_EXPLORE),
        windows=_parse_windows(keys["windows"]),
        half_life_ms=_parse_half_life(keys["half_life"]),
        prior=prior,
        prior_campaign=prior_campaign,
        paused=keys["paused"].flag(),
        conversions=parse_crediting(keys["conversions"]),
        advertiser=None if keys["advertiser"].absent else keys["advertiser"].name(),
        experiment=parse_experiment(
            keys["experiment"], names, context, lambda it: _parse_policy(it, names)
        ),
        archive=keys["archive"].flag(),
        auctions=keys["auctions"].flag(),
        exclude=parse_exclusions(keys["exclude"], context),
    )
    check_policies(campaign, setting.place)
    _check_arm_names(keys["prior"].child("arms", None), list(prior.arm_rates), names)
    if campaign.goal not in VALUED_GOALS and max([prior.rate or 0, *prior.arm_rates.values()]) > 1:
        keys["prior"].refuse(f"a rate of {campaign.goal} is a share from 0 to 1, such as 0.02")
    if (size := len(orjson.dumps(campaign.spec))) > MAX_SPEC_BYTES:
        raise InputError(
            f"{setting.place} takes {size:,} bytes as JSON; use at most {MAX_SPEC_BYTES:,}, "
            "with shorter names or lists"
        )
    return campaign


def _parse_context(setting: Setting) -> tuple[ContextField, ...]:
    entries = setting.entries("{device: category, age: number}", MAX_FIELDS)
    return tuple(_parse_field(name, entries[name]) for name in sorted(entries))


def _parse_field(name: str, setting: Setting) -> ContextField:
    if name.startswith("$"):
        raise InputError(f"{setting.place}: names that start with $ are reserved; rename the field")
    if not isinstance(setting.value, dict):
        return ContextField(name, numeric=setting.one_of(("category", "number")) == "number")
    bins = setting.keys(("bins",), "{bins: [6, 12, 18]}")["bins"]
    if bins.value == "auto":
        return ContextField(name, numeric=True)
    edges = tuple(item.number() for item in bins.items("[6, 12, 18]", MAX_EDGES))
    if any(low >= high for low, high in pairwise(edges)):
        bins.refuse("list the edges in rising order, each once")
    return ContextField(name, numeric=True, edges=edges)


def _parse_policy(setting: Setting, arms: list[str], usual: str = DEFAULT_POLICY) -> Policy:
    if not isinstance(setting.value, dict):
        return policy_class(usual if setting.absent else setting.one_of(policy_names()))()
    kind = policy_class(setting.child("name", setting.value.get("name")).one_of(policy_names()))
    parameters = {parameter.name: parameter.metadata for parameter in fields(kind)}
    keys = setting.keys(("name", *parameters), "{name: thompson}")
    values: dict[str, Any] = {}
    for key, rule in parameters.items():
        if keys[key].absent:
            continue
        if "options" in rule:
            values[key] = keys[key].one_of(rule["options"])
            continue
        if not rule["per_arm"]:
            values[key] = keys[key].number(*rule["range"])
            continue
        entries = keys[key].entries("{red: 3, blue: 1}")
        _check_arm_names(keys[key], list(entries), arms)
        values[key] = {arm: it.number(*rule["range"]) for arm, it in entries.items()}
        if missing := [arm for arm in arms if arm not in entries]:
            keys[key].child(missing[0], None).refuse("give every arm a number, if only 0")
        if not any(values[key].values()):
            keys[key].refuse("give some arm more than 0")
    return kind(**values)


def _check_arm_names(setting: Setting, named: list[str], arms: list[str]) -> None:
    for name in sorted(set(named) - set(arms)):
        raise InputError(f"{setting.child(name, None).place} is no arm; {suggestion(name, arms)}")


def _parse_windows(setting: Setting) -> Windows:
    keys = setting.keys(("impression", "conversion", "view", "lateness"), "{conversion: 7d}")
    impression_ms = keys["impression"].duration_ms(DEFAULT_WINDOWS.impression_ms)
    return Windows(
        impression_ms=impression_ms,
        conversion_ms=keys["conversion"].duration_ms(DEFAULT_WINDOWS.conversion_ms),
        view_ms=keys["view"].duration_ms(impression_ms),
        lateness_ms=keys["lateness"].duration_ms(DEFAULT_WINDOWS.lateness_ms),
    )


def _parse_half_life(setting: Setting) -> float | None:
    if setting.absent or setting.value == "auto":
        return None
    if setting.value == "never":
        return math.inf
    if setting.duration_ms() < MINUTE_MS:
        setting.refuse("use at least 1m, or never, or auto")
    return setting.duration_ms()


def _parse_prior(setting: Setting, own_name: str) -> tuple[Prior, str | None]:
    if isinstance(setting.value, dict) and "log" in setting.value:
        setting.child("log", setting.value["log"]).refuse(
            "a worker reads no files: put this campaign in a file and run `banditstream apply`"
        )
    keys = setting.keys(("campaign", "rate", "arms", "delay"), "{campaign: winter}")
    source = None if keys["campaign"].absent else keys["campaign"].name()
    if source == own_name:
        keys["campaign"].refuse("name another campaign")
    rates = keys["arms"].entries("{red: 0.02}")
    prior = Prior(
        rate=None if keys["rate"].absent else keys["rate"].number(1e-12, 1e12),
        arm_rates={arm: rates[arm].number(1e-12, 1e12) for arm in sorted(rates)},
        delay=_parse_delay(keys["delay"]),
    )
    return prior, source


def _parse_delay(setting: Setting) -> tuple[tuple[int, float], ...]:
    points = sorted(
        (Setting(f"an age in {setting.place}", age).duration_ms(), share.share(0.0))
        for age, share in setting.entries("{1h: 0.3, 1d: 0.8, 7d: 1}", 100).items()
    )
    rising = all(a[0] < b[0] and a[1] <= b[1] for a, b in pairwise([(0, 0.0), *points]))
    if points and not (rising and points[-1][1] > 0):
        setting.refuse("give shares that rise with age, such as {1h: 0.3, 1d: 0.8, 7d: 1}")
    return tuple(points)
