"""Checks a whole policy document on arrival, so that no request can stumble on it later."""

import json
import math
import sys
from collections.abc import Mapping
from itertools import chain, pairwise
from types import MappingProxyType
from typing import Any, TypeVar

from banditstream.errors import BadDocument
from banditstream.model import (
    MILLION,
    TICKETS,
    Arm,
    Branch,
    Condition,
    Document,
    Group,
    Inheritance,
    Leaf,
)
from banditstream.results import Rate
from banditstream.scores import Scores, Term, packed
from banditstream.values import SEEN_PREFIX

FORMAT = 2
MAX_ARMS = 10_000
MAX_DEPTH = 64
MAX_DRAWS = 64
MAX_TERMS = 64
MAX_SCORE = 2**20
MAX_SUMS = 2**16

RawDocument = Mapping[str, Any] | str | bytes
T = TypeVar("T")

_LARGEST = sys.float_info.max
_JSON_NAMES = {str: "text", bool: "true or false", list: "a list", dict: "an object"}


def decode(raw: object) -> dict[str, Any]:
    """The JSON object in `raw`, which may be decoded already."""
    if isinstance(raw, str | bytes):
        try:
            raw = json.loads(raw)
        except (ValueError, RecursionError) as error:
            raise BadDocument(f"the document is not JSON: {error}") from None
    return _typed(dict(raw) if isinstance(raw, Mapping) else raw, dict, "the document")


def parse(raw: object) -> Document:
    fields = decode(raw)
    written_format = _integer(fields.get("format"), "format")
    if not 1 <= written_format <= FORMAT:
        raise BadDocument(
            f"format is {written_format}; this client reads 1 to {FORMAT}: upgrade it"
        )
    arms = [_arm(_typed(arm, dict, "an arm")) for arm in _typed(fields.get("arms"), list, "arms")]
    if not 0 < len({arm.name for arm in arms}) == len(arms) <= MAX_ARMS:
        raise BadDocument(f"arms must be 1 to {MAX_ARMS:,} arms with distinct names")
    return Document(
        campaign=_text(fields.get("campaign"), "campaign"),
        version=_integer(fields.get("version"), "version"),
        paused=_typed(fields.get("paused", False), bool, "paused"),
        arms=arms,
        groups=_groups(fields, arms),
        group_salt=_text(fields.get("group_salt", ""), "group_salt"),
    )


def _refuse(place: str, value: object, expected: str) -> BadDocument:
    found = "missing" if value is None else f"{value!r:.60}"
    return BadDocument(f"{place} is {found}; expected {expected}")


def _typed(value: object, kind: type[T], place: str) -> T:
    if not isinstance(value, kind):
        raise _refuse(place, value, _JSON_NAMES[kind])
    return value


def _text(value: object, place: str) -> str:
    text = _typed(value, str, place)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _refuse(place, value, "valid Unicode") from None
    return text


def _integer(value: object, place: str, most: int = 2**53) -> int:
    if type(value) is not int or not 0 <= value <= most:
        raise _refuse(place, value, f"an integer from 0 to {most}")
    return value


def _integers(values: object, place: str, most: int) -> list[int]:
    listed = _typed(values, list, place)
    if set(map(type, listed)) == {int} and min(listed) >= 0 and max(listed) <= most:
        return listed.copy()
    return [_integer(value, f"an entry of {place}", most) for value in listed]


def _number(value: object, place: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= _LARGEST:
        raise _refuse(place, value, "a finite number")
    return float(value)


def _bound(fields: dict[str, Any], key: str, absent: float) -> float:
    return _number(fields[key], key) if key in fields else absent


def _arm(fields: dict[str, Any]) -> Arm:
    requires = _typed(fields.get("requires", {}), dict, "requires")
    name = _text(fields.get("name"), "an arm's name")
    capped = "frequency_cap" in fields
    written = _typed(fields.get("parts", {}), dict, "parts")
    parts = {part: _text(option, "a part") for part, option in written.items()}
    return Arm(
        name=name,
        frequency_cap=_integer(fields["frequency_cap"], "frequency_cap") if capped else None,
        seen_field=SEEN_PREFIX + name,
        parts=MappingProxyType(parts) if parts else None,
        paused=_typed(fields.get("paused", False), bool, "an arm's paused"),
        starts_ms=_bound(fields, "starts", -math.inf),
        ends_ms=_bound(fields, "ends", math.inf),
        requires=tuple(_condition(field, rule) for field, rule in requires.items()),
        min_share=_integer(fields.get("min_share", 0), "min_share", MILLION),
        max_share=_integer(fields.get("max_share", MILLION), "max_share", MILLION),
        rate=_rate(_typed(fields["rate"], dict, "rate")) if "rate" in fields else None,
    )


def _condition(field: str, rule: object) -> Condition:
    place = f"requires.{field}"
    fields = _typed(rule, dict, place)
    categories = None
    if "values" in fields:
        categories = frozenset(_text(v, place) for v in _typed(fields["values"], list, place))
    return Condition(
        field, categories, _bound(fields, "min", -math.inf), _bound(fields, "max", math.inf)
    )


def _rate(fields: dict[str, Any]) -> Rate:
    horizon = fields.get("horizon")
    return Rate(
        mean=_number(fields.get("mean"), "rate.mean"),
        provisional=_typed(fields.get("provisional", False), bool, "rate.provisional"),
        horizon=None if horizon is None else _number(horizon, "rate.horizon"),
    )


def _groups(document: dict[str, Any], arms: list[Arm]) -> list[Group]:
    def group(name: str | None, shares: int, fields: dict[str, Any]) -> Group:
        explore = _integer(fields.get("explore", document.get("explore", 0)), "explore", MILLION)
        tree = _node(fields.get("tree"), Inheritance({}, (), [None] * len(arms)), depth=0)
        scores = _scores(fields["tree"]["scores"], arms) if "scores" in fields["tree"] else None
        return Group(name, TICKETS * shares // MILLION, explore, tree, scores)

    groups = []
    shares = 0
    for listed in _typed(document.get("groups", []), list, "groups"):
        fields = _typed(listed, dict, "a group")
        shares += _integer(fields.get("share"), "a group's share", MILLION - shares)
        groups.append(group(_text(fields.get("name"), "a group's name"), shares, fields))
    groups.append(group("main" if groups else None, MILLION, document))
    if len({group.name for group in groups}) < len(groups):
        raise BadDocument("groups must have distinct names, and none may be `main`")
    return groups


def _inherit(fields: dict[str, Any], above: Inheritance) -> Inheritance:
    rankings, order, rates = above.rankings, above.order, above.rates
    last_arm = len(rates) - 1
    if "order" in fields:
        rankings, order = {}, _integers(fields["order"], "order", last_arm)
    if "rankings" in fields:
        rankings, heirs = dict(rankings), list[object]()
        for key, lists in _typed(fields["rankings"], dict, "rankings").items():
            is_index = isinstance(key, str) and key.isdecimal() and len(key) < 6
            arm = _integer(int(key) if is_index else key, "a key of rankings", last_arm)
            if not _typed(lists, list, "an arm's rankings"):
                raise _refuse(f"rankings.{key}", lists, "at least one ranking")
            rankings[arm] = [[*_typed(ranking, list, "a ranking")] for ranking in lists]
            heirs += chain.from_iterable(lists)
        _integers(heirs, "a ranking", last_arm)  # all at once, since rankings are many and short
    if "rates" in fields:
        own = _typed(fields["rates"], list, "rates")
        if len(own) != len(rates):
            raise _refuse("rates", own, "one entry for each arm")
        pairs = zip(own, rates, strict=True)
        rates = [wider if rate is None else _number(rate, "a rate") for rate, wider in pairs]
    return Inheritance(rankings, order, rates)


def _node(raw: object, above: Inheritance, depth: int) -> Leaf | Branch:
    fields = _typed(raw, dict, "a node of the tree")
    inherited = _inherit(fields, above)
    if "weights" in fields:
        weights = _integers(fields["weights"], "weights", TICKETS)
        if len(weights) != len(inherited.rates) or not any(weights):
            raise _refuse("weights", weights, "one for each arm, not all 0")
        return Leaf(weights, inherited)
    if depth == MAX_DEPTH:
        raise BadDocument(f"the tree is more than {MAX_DEPTH} branches deep")
    field = _text(fields.get("field"), "a node's field")
    listed = _typed(fields.get("children"), list, "children")
    children = [_node(child, inherited, depth + 1) for child in listed]

    def child(index: object) -> Leaf | Branch:
        return children[_integer(index, f"a child index under {field}", len(children) - 1)]

    default = child(fields.get("default"))
    if "edges" not in fields:
        values = _typed(fields.get("values"), dict, "values")
        return Branch(field, {key: child(i) for key, i in values.items()}, (), children, default)
    return Branch(field, None, _edges(fields, len(children)), children, default)


def _edges(fields: dict[str, Any], bins: int) -> list[float]:
    edges = [_number(edge, "an edge") for edge in _typed(fields.get("edges"), list, "edges")]
    if bins <= len(edges) or any(low >= high for low, high in pairwise(edges)):
        raise _refuse("edges", edges, "rising numbers, fewer than the children or rows")
    return edges


def _scores(raw: object, arms: list[Arm]) -> Scores:
    fields = _typed(raw, dict, "scores")
    scored = _integers(fields.get("arms"), "scores.arms", len(arms) - 1)
    draws = _integer(fields.get("draws"), "scores.draws", MAX_DRAWS)
    size = len(scored) * draws
    if not 0 < size <= MAX_SUMS or any(low >= high for low, high in pairwise(scored)):
        raise _refuse("scores.arms", scored, f"rising indexes, for 1 to {MAX_SUMS:,} sums")

    def row(raw: object, longest: int = size) -> list[int]:
        scores = _integers(raw, "a row of scores", MAX_SCORE)
        if len(scores) not in (len(scored), longest):
            raise _refuse("a row of scores", scores, "one for each scored arm, or arm and draw")
        return scores * (longest // len(scores))

    def term(fields: dict[str, Any]) -> Term:
        field = _text(fields.get("field"), "a term's field")
        rows = [packed(row(it)) for it in _typed(fields.get("rows"), list, "rows")]
        place, last = f"a row index under {field}", len(rows) - 1
        default = _integer(fields.get("default"), place, last)
        if "edges" in fields:
            return Term(field, None, _edges(fields, len(rows)), rows, default)
        values = _typed(fields.get("values"), dict, "values").items()
        return Term(
            field, {key: _integer(at, place, last) for key, at in values}, (), rows, default
        )

    listed = _typed(fields.get("terms", []), list, "terms")
    if len(listed) > MAX_TERMS:
        raise BadDocument(f"scores have more than {MAX_TERMS} terms")
    terms, base = [term(_typed(it, dict, "a term")) for it in listed], row(fields.get("base"))
    if "wear" not in fields:
        return Scores(scored, draws, packed(base), terms, (), (), ())
    wear = _typed(fields["wear"], dict, "wear")
    rows = [row(it, len(scored)) for it in _typed(wear.get("rows"), list, "wear.rows")]
    seen_fields = [arms[arm].seen_field for arm in scored]
    return Scores(scored, draws, packed(base), terms, _edges(wear, len(rows)), rows, seen_fields)
