"""Notes on what a log has, or its reader asked for, that played no part in the answer."""

import re
from collections.abc import Iterator

from engine.files.table import fold
from engine.offline.fields import Fields
from engine.offline.question import Question

_LIKE_PROPENSITY = re.compile(r"propensit|pscore|(^|_)(p_score|prob|probability)($|_)")


def unused_notes(fields: Fields, question: Question) -> Iterator[str]:
    spare = [it for it in fields.table.columns if it not in fields.columns.values()]
    if not fields.table.find("propensity") and "propensity" not in question.columns:
        for column in [it for it in spare if _LIKE_PROPENSITY.search(fold(it))][:1]:
            yield f"If {column} holds the propensities, add propensity={column} to --columns."
    if question.campaign and "campaign" not in fields:
        yield (
            f"The log has no column `campaign`, so all its rows count as {question.campaign!r}. "
            "If it has several, add campaign=COLUMN to --columns."
        )
    if question.goal and "reward" in fields:
        yield f"The reward is the column {fields.columns['reward']}; --goal does not change that."
    if "open" in fields and "ts" not in fields:
        yield (
            "Without `ts`, only the open rows are left out. That is biased if an outcome changes "
            "how long its row stays open."
        )
