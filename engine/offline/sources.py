"""Evaluates targets on a table, whether that is a file, a topic or a dataframe."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.backend import Backend
from engine.errors import InputError
from engine.files.json_lines import JsonLinesTable
from engine.files.parquet import ParquetTable
from engine.files.spelling import Spelling
from engine.files.table import Table
from engine.files.tables import open_table
from engine.offline.dsjson import DsjsonTable, is_dsjson
from engine.offline.fields import Fields
from engine.offline.frames import FrameTable
from engine.offline.logs import DecisionLog, choose_campaign
from engine.offline.outcomes import Outcomes
from engine.offline.question import Question
from engine.offline.unused import unused_notes
from evaluation.batch import Batch, Log
from evaluation.errors import Unanswerable
from evaluation.offline.options import Options
from evaluation.offline.results import Evaluation
from evaluation.offline.run import evaluate
from evaluation.offline.targets import Learner, Target
from policies.settings import Goal, Progress

if TYPE_CHECKING:
    from engine.campaigns import Campaign


def evaluate_file(
    path: str | Path,
    spelling: Spelling,
    targets: Mapping[str, Target],
    question: Question,
    options: Options,
) -> Evaluation:
    expect = ["arm", "reward", "propensity", *question.columns.values()]
    with open_table(path, spelling, expect) as table:
        return evaluate_table(table, targets, question, options)


def evaluate_topic(
    backend: Backend,
    source: str | None,
    targets: Mapping[str, Target],
    question: Question,
    options: Options,
) -> Evaluation:
    from engine.offline.exploration import Logged  # slow to import, and files have no use for it

    with backend.open() as log:
        logged = Logged.find(log, backend.topics, question.campaign, source)
        with logged.table() as table:
            found = evaluate_table(
                table, targets, question, options, logged.applied, logged.progress
            )
    return replace(found, notes=[f"Read {logged.topic.name}.", *found.notes])


def evaluate_table(
    table: Table,
    targets: Mapping[str, Target],
    question: Question,
    options: Options,
    applied: Mapping[str, "Campaign"] | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """`applied` and `progress` are the engine's, where the table is one of its topics."""
    if isinstance(table, JsonLinesTable) and is_dsjson(table):
        table = DsjsonTable(table)
    sampled = isinstance(table, DsjsonTable) and "weight" in table.columns
    fields = Fields(table, {**({"weight": "weight"} if sampled else {}), **question.columns})
    named = (name for it in targets.values() if (name := getattr(it, "campaign", None)))
    campaign = choose_campaign(fields, question.campaign, named)
    current = (applied or {}).get(campaign or "")
    context = [*question.context, *(name for it in targets.values() for name in it.fields)]
    context += [it.name for it in current.context] if current else []
    learns = any(isinstance(it, Learner) for it in targets.values())
    goal = question.goal or (None if "reward" in fields else _goal(targets))
    goal = goal or (current.goal if current else "clicks")
    outcomes = Outcomes(fields, goal, question.horizon_ms, progress)
    _require_fields(fields, targets)
    log = DecisionLog(
        fields,
        outcomes,
        sorted(set(context)),
        campaign=campaign,
        slice_name=question.slice,
        all_arms=len(current.arms) if current else None,
        timed=learns or any(it.scheduled for it in targets.values()),
    )
    with ExitStack() as stack:
        quick = isinstance(table, ParquetTable | FrameTable)
        try:
            found = evaluate(log if quick else stack.enter_context(_spooled(log)), targets, options)
        except Unanswerable as error:
            raise InputError(f"{table.name}: {error}") from None
    left_out = log.left_out + (table.left_out if isinstance(table, DsjsonTable) else Counter())
    notes = [f"Left out {count:,} rows that {reason}." for reason, count in left_out.items()]
    notes += [f"No row has the context field {name!r}." for name in sorted(log.empty_fields)]
    for name, target in targets.items():
        notes += [f"{name} {it}." for it in getattr(target, "blind_spots", tuple)()]
    notes += unused_notes(fields, question)
    if learns and not outcomes.delayed:
        notes.append("Without the columns ts and reward_ts, learners see each outcome at once.")
    return replace(found, reward=outcomes.goal or "reward", notes=[*found.notes, *notes])


def _require_fields(fields: Fields, targets: Mapping[str, Target]) -> None:
    for name, target in targets.items():
        for field in target.fields:
            try:
                fields.require_context(field)
            except InputError as error:
                raise InputError(f"{name} chooses by {field!r}. {error}") from None


def _goal(targets: Mapping[str, Target]) -> Goal | None:
    goals = {goal for it in targets.values() if (goal := getattr(it, "named_goal", None))}
    if len(goals) > 1:
        raise InputError(
            f"the targets' goals are {sorted(goals)}; give the one to judge by, --goal"
        )
    return goals.pop() if goals else None


@contextmanager
def _spooled(log: Log) -> Iterator[Log]:
    """Parses text once, and keeps the few columns that matter on disk for the later passes."""
    with tempfile.TemporaryFile(prefix="banditstream-") as spool:
        count = 0
        for batch in log():
            pickle.dump(batch, spool, pickle.HIGHEST_PROTOCOL)
            count += 1

        def again() -> Iterator[Batch]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        yield again
