"""Checks a campaign's `parts`, and makes its arms from them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from engine.campaigns.arms import MAX_ARMS, parse_arm
from engine.campaigns.campaign import Arm
from engine.campaigns.setting import MAX_NAME_BYTES, Setting, suggestion
from engine.errors import InputError
from policies.features.parts import Parts

MAX_PARTS = 12
MAX_OPTIONS = 100
MAX_ALL_OPTIONS = 400
MAX_EXCLUSIONS = 200

_EXAMPLE = "{image: [beach, city], headline: [short, long]}"


def parse_parts(setting: Setting, exclusions: Setting) -> Parts | None:
    entries = setting.entries(_EXAMPLE, MAX_PARTS)
    if not entries:
        if not exclusions.absent:
            exclusions.refuse(f"it rules out combinations of parts, so add parts: {_EXAMPLE}")
        return None
    options = {
        _piece(Setting(f"a name in {setting.place}", name)): _options(entries[name])
        for name in sorted(entries)
    }
    if (size := sum(map(len, options.values()))) > MAX_ALL_OPTIONS:
        raise InputError(f"{setting.place} has {size:,} options; use at most {MAX_ALL_OPTIONS}")
    rules = []
    if not exclusions.absent and exclusions.value != []:
        rules = exclusions.items("[{image: beach, headline: long}]", MAX_EXCLUSIONS)
    parts = Parts(options, tuple(_rule(it, options) for it in rules))
    longest = [max(range(len(it)), key=lambda at: len(it[at].encode())) for it in options.values()]
    if len(parts.name(longest).encode()) > MAX_NAME_BYTES:
        raise InputError(
            f"{setting.place}: the name {parts.name(longest)!r} is over {MAX_NAME_BYTES} bytes; "
            "use shorter names for parts and options"
        )
    try:
        parts.first  # noqa: B018
    except LookupError:
        exclusions.refuse("it leaves next to no combination; take some of it out")
    return parts


def parse_combinations(setting: Setting, parts: Parts) -> tuple[Arm, ...]:
    """The combinations that have settings of their own."""
    example = parts.name(parts.first)
    arms = []
    for name, it in sorted(setting.entries(f"{{{example}: {{paused: true}}}}", MAX_ARMS).items()):
        if it.value == {}:
            continue
        if not parts.combination(name):
            raise InputError(f"{it.place} is no combination of the parts; name one as in {example}")
        arms.append(parse_arm(name, it))
        if arms[-1].features:
            raise InputError(f"{it.place}: a combination's features are its parts; take them out")
    return tuple(arm for arm in arms if arm.spec)


def combined(parts: Parts, own: Iterable[Arm], names: Iterable[str]) -> tuple[Arm, ...]:
    """The arms of these names. An excluded one is paused, so what it earned still teaches."""
    settings, arms = {arm.name: arm for arm in own}, []
    for name in sorted(names):
        combination = parts.combination(name)
        arm = settings.get(name) or Arm(name)
        if combination is None or not parts.allows(combination):
            arm = replace(arm, paused=True)
        arms.append(replace(arm, features=parts.chosen(combination) if combination else {}))
    return tuple(arms)


def _piece(setting: Setting) -> str:
    text = repr(setting.value) if isinstance(setting.value, float) else setting.name()
    if "|" in text or "=" in text:
        setting.refuse("use no | or =, which join the parts in an arm's name")
    return text


def _options(setting: Setting) -> tuple[str, ...]:
    if not isinstance(setting.value, dict):
        options = [_piece(it) for it in setting.items("[beach, city]", MAX_OPTIONS)]
    else:
        keys = setting.keys(("from", "to", "steps"), "{from: 0, to: 0.3, steps: 7}")
        low, high = keys["from"].number(), keys["to"].number()
        steps = keys["steps"].whole(2, MAX_OPTIONS)
        points = (low * (1 - at / (steps - 1)) + high * at / (steps - 1) for at in range(steps))
        options = [f"{0 if abs(it) < 1e-9 * abs(high - low) else it:.6g}" for it in points]
    if len(set(options)) < len(options):
        setting.refuse("give each option once")
    return tuple(sorted(options))


def _rule(setting: Setting, options: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    rule = {}
    for part, it in sorted(setting.entries("{image: beach, headline: long}").items()):
        if part not in options:
            raise InputError(f"{it.place} is no part; {suggestion(part, options)}")
        items = it.one_or_more("[beach]", MAX_OPTIONS)
        named = {Setting(item.place, _piece(item)).one_of(options[part]) for item in items}
        rule[part] = tuple(sorted(named))
    if not rule:
        setting.refuse("name the options that may not meet, as in {image: beach, headline: long}")
    return rule
