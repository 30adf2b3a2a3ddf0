"""Notes on arms and context values whose names may not mean what their writer intended."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from evaluation.batch import CONTEXT
from evaluation.offline.survey import Survey
from evaluation.offline.targets import TableTarget, Target

_SHOWN = 5


def name_notes(survey: Survey, targets: Mapping[str, Target]) -> Iterator[str]:
    spellings = defaultdict(list)
    for arm in sorted({*survey.arms, *(arm for it in targets.values() for arm in it.arms)}):
        spellings[unicodedata.normalize("NFKC", arm).casefold().strip(" .")].append(arm)
    for alike in [it for it in spellings.values() if len(it) > 1][:_SHOWN]:
        yield f"{' and '.join(map(ascii, alike))} count as different arms; is one misspelled?"
    if any(set(it.arms).isdisjoint(survey.arms) for it in targets.values()):
        yield f"The log's arms are {_listed(survey.arms)}."
    for name, target in targets.items():
        if isinstance(target, TableTarget):
            yield from _value_notes(survey, name, target)
    offers = survey.groups.offers()[1]
    if None in offers:
        return
    offered = {arm for offer in offers for arm in offer or ()}
    for name, target in targets.items():
        if absent := [arm for arm in target.arms if arm not in offered]:
            listed = _listed(absent)
            yield f"{name} is judged without {listed}, which no row has among its candidates."


def _value_notes(survey: Survey, name: str, target: TableTarget) -> Iterator[str]:
    """The rows for other values would hide a misspelled one."""
    for field, values in target.values.items():
        logged = set(filter(None, survey.groups.labels(CONTEXT + field)[1]))
        if logged and (absent := values - logged):
            yield (
                f"{name} lists the {field} {_listed(absent)}, which no row has; "
                f"the log has {_listed(logged)}."
            )


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _SHOWN:,} more" if len(ordered) > _SHOWN else ""
    return ", ".join(map(repr, ordered[:_SHOWN])) + more
