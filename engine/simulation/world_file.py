"""Reads the description of a world."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from engine.campaigns import Campaign
from engine.campaigns.arms import MAX_ARMS
from engine.campaigns.setting import Setting, suggestion
from engine.documents import read_document
from engine.errors import InputError
from evaluation.worlds import Effect, World
from evaluation.worlds.world import START_MS
from policies.arrays import Flags, Floats
from policies.features.policy import Features
from policies.settings import DAY_MS, HOUR_MS, MINUTE_MS

MAX_CONTEXTS = 5_000
MAX_STEPS = 10_000
MAX_STEP_CANDIDATES = 20_000_000

_KEYS = (
    *("arms", "duration", "update", "requests", "starts", "context", "eligible"),
    *("daily_cycle", "effects", "delay_spread", "value_spread", "other_arms", "visits"),
)
_ARM_KEYS = ("click_rate", "conversion_rate", "delay", "value", "cost", "wear", "from", "until")
_EXAMPLE = "{world: {arms: {red: {click_rate: 0.02}, blue: {click_rate: 0.03}}}}"

Context = Mapping[str, str | float]


def read_world(path: Path, campaigns: Sequence[Campaign]) -> World:
    """Also checks that the world has what the campaigns need."""
    document = read_document(path)
    try:
        if not isinstance(document, dict) or "world" not in document:
            raise InputError(f"there is no top-level key world; write {_EXAMPLE}")
        setting = Setting("", document).keys(("world",), _EXAMPLE)["world"]
        numeric = {it.name for campaign in campaigns for it in campaign.context if it.numeric}
        for campaign in (it for it in campaigns if it.shortlisted):
            raise InputError(
                f"a world has at most {MAX_ARMS:,} arms, and {campaign.name!r} has more "
                "combinations; simulate it with fewer options"
            )
        features: dict[str, Features] = {}
        for arm in (arm for campaign in campaigns for arm in campaign.arms):
            features[arm.name] = {**features.get(arm.name, {}), **arm.features}
        world = _parse_world(setting, numeric, features)
        for campaign in campaigns:
            _check_suits(world, campaign)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return world


def world_warnings(world: World, campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Of what may be meant, but is more often a slip that would decide the comparison."""
    served = {name for it in campaigns for name in it.arm_names}
    if idle := [name for name in world.arms if name not in served]:
        yield f"no campaign has the arms {idle[:5]}, yet regret is measured against them too."
    if any(np.allclose(it.strength, 0) for it in world.effects):
        yield (
            "an effect, or daily_cycle, changes nothing: rates are read once between updates. "
            "Use a shorter `update`, or a longer `duration`."
        )
    for campaign in campaigns:
        required = (field for arm in campaign.arms for field in arm.requires)
        read = {*required, *(it.name for it in campaign.context)}
        if lacking := sorted(read - set(world.contexts[0])):
            yield f"world.context lacks {lacking}, so {campaign.name!r} finds them always missing."


def _parse_world(setting: Setting, numeric: set[str], features: Mapping[str, Features]) -> World:
    keys = setting.keys(_KEYS, _EXAMPLE)
    entries = keys["arms"].entries("{red: {click_rate: 0.02}}", MAX_ARMS)
    if not keys["other_arms"].absent:
        entries |= {name: keys["other_arms"] for name in features if name not in entries}
    if not entries:
        keys["arms"].refuse("give each arm its rates, as in {red: {click_rate: 0.02}}")
    arms = [it.keys(_ARM_KEYS, "{click_rate: 0.02}") for it in entries.values()]

    step_ms = keys["update"].duration_ms(HOUR_MS)
    if step_ms < MINUTE_MS:
        keys["update"].refuse("use at least 1m")
    steps = math.ceil(keys["duration"].duration_ms(7 * DAY_MS) / step_ms)
    if not 1 <= steps <= MAX_STEPS:
        keys["duration"].refuse(f"use from 1 to {MAX_STEPS:,} times `update`")
    requests = round(_number(keys["requests"], 24_000, 1, 1e12) * step_ms / DAY_MS)
    if not 1 <= requests <= MAX_STEP_CANDIDATES // len(arms):
        keys["requests"].refuse(
            f"that is {requests:,} between updates; change it, or `update`, to have from 1 to "
            f"{MAX_STEP_CANDIDATES // len(arms):,}"
        )

    contexts, traffic = _parse_contexts(keys["context"], numeric)
    times_ms = (np.arange(steps) + 0.5) * step_ms
    listed = [] if keys["effects"].absent else keys["effects"].items("[{times: 2, from: 3d}]", 200)
    described = {name: features.get(name, {}) for name in entries}
    effects = [_parse_effect(it, described, contexts, times_ms, numeric) for it in listed]
    live = np.stack([_during(arm, times_ms) for arm in arms], axis=1)
    if not live.any(1).all():
        raise InputError(f"{keys['arms'].place} leaves a time with no arm; widen from or until")
    if swing := _number(keys["daily_cycle"], 0, 0, 0.99):
        wave = 1 + swing * np.sin(2 * np.pi * times_ms / DAY_MS)
        effects.append(Effect(np.ones(1), np.log(wave)))
    return World(
        tuple(entries),
        steps,
        requests,
        step_ms,
        click_rates=np.array([arm["click_rate"].share(0) for arm in arms]),
        conversion_rates=np.array([arm["conversion_rate"].share(0) for arm in arms]),
        contexts=contexts,
        traffic=traffic,
        effects=tuple(effects),
        median_delays_ms=np.array([max(arm["delay"].duration_ms(HOUR_MS), 1.0) for arm in arms]),
        delay_spread=_number(keys["delay_spread"], 1, 0, 3),
        mean_values=np.array([_number(arm["value"], 1, 0, 1e7) for arm in arms]),
        value_spread=_number(keys["value_spread"], 1, 0, 3),
        costs=np.array([_number(arm["cost"], 0, 0, 1e6) for arm in arms]),
        eligible=keys["eligible"].share(1),
        start_ms=keys["starts"].time_ms() or START_MS,
        live=None if live.all() else live,
        visits=_number(keys["visits"], 1, 1, 1e6),
        wear=np.array([arm["wear"].share(1) for arm in arms]),
    )


def _number(setting: Setting, default: float, low: float, high: float) -> float:
    return default if setting.absent else setting.number(low, high)


def _parse_contexts(setting: Setting, numeric: set[str]) -> tuple[tuple[Context, ...], Floats]:
    """Every combination of the fields' values, which are independent."""
    fields = {}
    for name, field in setting.entries("{device: {ios: 3, android: 1}}", 32).items():
        if isinstance(field.value, dict) and field.value:
            weights = field.entries("{ios: 3, android: 1}", MAX_CONTEXTS)
            pairs = [(Setting(it.place, key), it.number(1e-9, 1e12)) for key, it in weights.items()]
        else:
            pairs = [(it, 1.0) for it in field.items("[ios, android]", MAX_CONTEXTS)]
        fields[name] = [(_value(it, name in numeric), weight) for it, weight in pairs]
    if (size := math.prod(map(len, fields.values()))) > MAX_CONTEXTS:
        raise InputError(f"{setting.place} has {size:,} combinations; use at most {MAX_CONTEXTS:,}")
    combinations = list(itertools.product(*fields.values()))
    contexts = tuple(dict(zip(fields, (it[0] for it in row), strict=True)) for row in combinations)
    return contexts, np.array([math.prod(it[1] for it in row) for row in combinations], float)


def _value(setting: Setting, numeric: bool) -> str | float:
    return setting.number() if numeric else setting.name()


def _listed(setting: Setting) -> list[Setting]:
    return setting.one_or_more("[a, b]", MAX_CONTEXTS)


def _parse_effect(
    setting: Setting,
    features: Mapping[str, Features],
    contexts: tuple[Context, ...],
    times_ms: Floats,
    numeric: set[str],
) -> Effect:
    known, arms = ("times", "arm", "features", "when", "from", "until", "ramp"), list(features)
    keys = setting.keys(known, "{arm: red, times: 2}")
    named = arms if keys["arm"].absent else [it.one_of(arms) for it in _listed(keys["arm"])]
    for name, values in keys["features"].entries("{image: beach}").items():
        texts = {it.name() for it in _listed(values)}
        if not (named := [arm for arm in named if features[arm].get(name) in texts]):
            values.refuse("no arm is left that has it; use a feature, or part, of a campaign")
    applies = np.ones(len(contexts), bool)
    for name, values in keys["when"].entries("{device: ios}").items():
        if name not in contexts[0]:
            raise InputError(f"{values.place} is not a field of world.context; add it there")
        wanted = {_value(it, name in numeric) for it in _listed(values)}
        if not wanted <= {context[name] for context in contexts}:
            values.refuse(f"use values that world.context lists for {name}")
        applies &= [context[name] in wanted for context in contexts]
    since_ms = times_ms - keys["from"].duration_ms()
    strength = np.clip(since_ms / max(keys["ramp"].duration_ms(), 1), 0, 1)
    strength *= _during(keys, times_ms)
    size = math.log(max(keys["times"].number(0, 1000), 1e-12))
    return Effect(size * np.outer(applies, np.isin(arms, named)), strength)


def _during(keys: Mapping[str, Setting], times_ms: Floats) -> Flags:
    from_ms = keys["from"].duration_ms()
    until_ms = math.inf if keys["until"].absent else keys["until"].duration_ms()
    if until_ms <= from_ms:
        keys["until"].refuse("use a time after `from`; both count from the world's start")
    return (from_ms <= times_ms) & (times_ms < until_ms)


def _check_suits(world: World, campaign: Campaign) -> None:
    for arm in sorted(set(campaign.arm_names) - set(world.arms)):
        raise InputError(
            f"world.arms lacks {arm!r}, an arm of {campaign.name!r}; add it, or "
            f"{suggestion(arm, world.arms)}"
        )
    needed = "click_rate" if campaign.goal == "clicks" else "conversion_rate"
    if not np.any(world.click_rates if campaign.goal == "clicks" else world.conversion_rates):
        raise InputError(
            f"{campaign.name!r} has the goal {campaign.goal}; give the arms a {needed}"
        )
