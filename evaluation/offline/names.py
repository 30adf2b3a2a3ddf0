"""Notes on arms whose names may not mean what their writer intended."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping

from evaluation.offline.survey import Survey
from evaluation.offline.targets import Target

_SHOWN = 5


def name_notes(survey: Survey, targets: Mapping[str, Target]) -> Iterator[str]:
    spellings = defaultdict(list)
    for arm in sorted({*survey.arms, *(arm for it in targets.values() for arm in it.arms)}):
        spellings[unicodedata.normalize("NFKC", arm).casefold().strip(" .")].append(arm)
    for alike in [it for it in spellings.values() if len(it) > 1][:_SHOWN]:
        yield f"{' and '.join(map(ascii, alike))} count as different arms; is one misspelled?"
    offers = survey.groups.offers()[1]
    if None in offers:
        return
    offered = {arm for offer in offers for arm in offer or ()}
    for name, target in targets.items():
        if absent := [arm for arm in target.arms if arm not in offered]:
            listed = ", ".join(map(repr, absent[:_SHOWN]))
            yield f"{name} is judged without {listed}, which no row has among its candidates."
