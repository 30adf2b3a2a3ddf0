"""Checks a campaign's arms and the limits on them."""

from engine.campaigns.campaign import Arm, Condition
from engine.campaigns.setting import Setting
from engine.errors import InputError

MAX_ARMS = 1_000
MAX_COORDINATES = 1_024

_KEYS = ("paused", "min_share", "max_share", "starts", "ends", "requires", "features")


def parse_arms(setting: Setting) -> tuple[Arm, ...]:
    if isinstance(setting.value, dict) and setting.value:
        entries = setting.entries("{red: {}, blue: {paused: true}}", MAX_ARMS)
    else:
        entries = {}
        for item in setting.items("[red, blue]", MAX_ARMS):
            if isinstance(item.value, dict):
                item.refuse(
                    "to give arms settings, make arms a map: {red: {}, blue: {paused: true}}"
                )
            if item.name() in entries:
                item.refuse("name each arm once")
            entries[item.name()] = setting.child(item.name(), None)
    arms = tuple(parse_arm(name, entries[name]) for name in sorted(entries))
    # Arms with schedules or conditions may never compete, so only the others can be summed.
    least = sum(
        arm.min_share
        for arm in arms
        if not (arm.paused or arm.requires or arm.starts_ms or arm.ends_ms)
    )
    most = sum(arm.max_share for arm in arms)
    if least > 1 + 1e-9:
        raise InputError(f"{setting.place}: min_share sums to {least:g}; lower it to at most 1")
    if most < 1 - 1e-9:
        raise InputError(f"{setting.place}: max_share sums to {most:g}; raise it to at least 1")
    return arms


def parse_arm(name: str, setting: Setting) -> Arm:
    keys = setting.keys((*_KEYS, "frequency_cap"), "{paused: true}")
    requires = keys["requires"].entries("{device: [ios, android]}")
    features = keys["features"].entries("{colour: red}")
    arm = Arm(
        name,
        paused=keys["paused"].flag(),
        min_share=keys["min_share"].share(0.0),
        max_share=keys["max_share"].share(1.0),
        starts_ms=keys["starts"].time_ms(),
        ends_ms=keys["ends"].time_ms(),
        requires={field: parse_condition(requires[field]) for field in sorted(requires)},
        features={key: _feature(features[key]) for key in sorted(features)},
        frequency_cap=parse_cap(keys["frequency_cap"]),
    )
    if arm.min_share > arm.max_share:
        keys["min_share"].refuse(f"use at most its max_share, {arm.max_share:g}")
    if arm.starts_ms and arm.ends_ms and arm.ends_ms <= arm.starts_ms:
        keys["ends"].refuse("use a time after starts")
    return arm


def parse_condition(setting: Setting) -> Condition:
    if not isinstance(setting.value, dict):
        return Condition(_categories(setting))
    keys = setting.keys(("values", "min", "max"), "{min: 18}")
    low, high = (None if keys[key].absent else keys[key].number() for key in ("min", "max"))
    if keys["values"].absent == (low is None and high is None):
        setting.refuse("give either a list of values, or min and max")
    if low is not None and high is not None and low > high:
        keys["min"].refuse(f"use at most its max, {high:g}")
    return Condition(() if keys["values"].absent else _categories(keys["values"]), low, high)


def _categories(setting: Setting) -> tuple[str, ...]:
    items = setting.one_or_more("[ios, android]", 10_000)
    return tuple(sorted({_category(item) for item in items}))


def _category(setting: Setting) -> str:
    return str(setting.value).lower() if isinstance(setting.value, bool) else setting.name()


def parse_cap(setting: Setting) -> int | None:
    return None if setting.absent else setting.whole(1, 1_000_000)


def _feature(setting: Setting) -> str | tuple[float, ...]:
    if isinstance(setting.value, list):
        return tuple(it.number() for it in setting.items("[0.1, -0.4]", MAX_COORDINATES))
    return repr(setting.number()) if isinstance(setting.value, float) else _category(setting)
