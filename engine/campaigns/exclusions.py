"""Checks a campaign's `exclude`."""

from collections.abc import Sequence

from engine.campaigns.arms import parse_condition
from engine.campaigns.campaign import Exclusion
from engine.campaigns.setting import Setting, suggestion
from engine.errors import InputError
from policies.settings import NEVER_MS, ContextField, Span

MAX_EXCLUSIONS = 50

_EXAMPLE = "{outage: {from: 2027-03-01, until: 2027-03-02}, bots: {where: {site: [a, b]}}}"


def parse_exclusions(setting: Setting, context: Sequence[ContextField]) -> tuple[Exclusion, ...]:
    entries = setting.entries(_EXAMPLE, MAX_EXCLUSIONS)
    fields = {it.name: it for it in context}
    return tuple(_parse(name, entries[name], fields) for name in sorted(entries))


def _parse(name: str, setting: Setting, fields: dict[str, ContextField]) -> Exclusion:
    keys = setting.keys(("from", "until", "where"), "{from: 2027-03-01, until: 2027-03-02}")
    span = Span(keys["from"].time_ms() or 0, keys["until"].time_ms() or NEVER_MS)
    if span.until_ms <= span.from_ms:
        keys["until"].refuse("use a time after `from`")
    where = {}
    for field, it in sorted(keys["where"].entries("{site: [a, b]}").items()):
        if field not in fields:
            remedy = suggestion(field, fields) if fields else "exclude a period instead"
            raise InputError(
                f"{it.place} is not in the campaign's context, so it is not tallied; {remedy}"
            )
        where[field] = parse_condition(it)
        for value in where[field].values if fields[field].numeric else ():
            Setting(it.place, value).number(remedy="use a number, or min and max")
    if span == Span() and not where:
        setting.refuse("say what to exclude, with from, until or where")
    return Exclusion(name, span, where)
