"""Makes a report. To add a section, write a function of a `Subject` and list it in `SECTIONS`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import orjson

from engine.backend import Backend
from engine.errors import InputError
from engine.files.table import Table
from engine.offline.exploration import Logged
from engine.offline.fields import Fields
from engine.offline.logs import choose_campaign
from engine.offline.outcomes import Outcomes as Rewards
from engine.offline.question import Question
from engine.offline.trials import read_trial
from engine.offline.unused import unused_notes
from engine.reporting.effects import parts_section
from engine.reporting.lifts import arms_section, groups_section
from engine.reporting.parts import Report, Section
from engine.reporting.subject import Subject
from engine.reporting.traffic import traffic_section
from engine.reporting.uplift import uplift_section
from engine.reports import read_campaigns
from engine.terminal import duration
from evaluation.batch import Batch
from evaluation.errors import Unanswerable
from evaluation.experiments.mismatch import Traffic, sample_ratio_mismatch
from streams.log import latest

SECTIONS: tuple[Callable[[Subject], Section | None], ...] = (
    groups_section,
    parts_section,
    arms_section,
    uplift_section,
    traffic_section,
)

_INTERVALS = (
    "The 95% intervals of a table's lifts hold together, however often you look. Decide by them: "
    "the chance of being best and the expected loss only describe."
)


def report_on_table(
    table: Table, question: Question, control: str | None, uplift: str | None
) -> Report:
    fields = Fields(table, question.columns)
    name = choose_campaign(fields, question.campaign, ())
    if "group" not in fields:
        fields.require("arm")
    rewards = Rewards(fields, question.goal or "clicks", question.horizon_ms, None)
    rows = read_trial(fields, rewards, question.context, name)
    subject = Subject(name, rewards.goal or "reward", lambda: rows, control=control, uplift=uplift)
    report = _report(subject)
    return replace(report, notes=[*report.notes, *unused_notes(fields, question)])


def report_on_engine(
    backend: Backend,
    source: str | None,
    question: Question,
    control: str | None,
    uplift: str | None,
) -> Report:
    """From the engine's sums, unless the question is one that only logged decisions answer."""
    with backend.open() as log:
        applied, statuses = read_campaigns(log, backend.topics), latest(log, backend.topics.status)
        name = _one_of(question.campaign, list(applied))
        campaign, status = applied[name], orjson.loads(statuses.get(name.encode(), b"{}"))
        if not status.get("applied"):
            raise InputError(f"no worker has published a status of {name!r} yet; run one")
        goal = question.goal or campaign.goal
        context = sorted({*question.context, *(it.name for it in campaign.context)})

        def read_rows() -> Batch:
            logged = Logged.find(log, backend.topics, name, source)
            with logged.table() as table:
                fields = Fields(table, {})
                rewards = Rewards(fields, goal, question.horizon_ms, logged.progress)
                return read_trial(fields, rewards, context if uplift else ())

        summed = not source and goal == campaign.goal and question.horizon_ms is None
        subject = Subject(
            name, goal, read_rows, campaign, status if summed else {}, control, uplift
        )
        return replace(_report(subject), warnings=status["warnings"])


def _report(subject: Subject) -> Report:
    with _as_input_errors():
        sections = [section for make in SECTIONS if (section := make(subject))]
    warnings = [] if subject.campaign else list(_mismatch(subject))
    return Report(subject.name, subject.goal, sections, warnings, list(_notes(subject)))


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except Unanswerable as error:
        raise InputError(str(error)) from None


def _one_of(asked: str | None, names: list[str]) -> str:
    if asked in names or (asked is None and len(names) == 1):
        return asked or names[0]
    if not names:
        raise InputError("no campaign is in effect; apply one and run a worker, or use --log FILE")
    close = get_close_matches(asked, names, 1) if asked else []
    remedy = (
        f"did you mean {close[0]!r}?" if close else f"name a campaign: one of {sorted(names)[:20]}"
    )
    raise InputError(f"{asked!r} is no campaign in effect; {remedy}" if asked else remedy)


def _mismatch(subject: Subject) -> Iterator[str]:
    if "arm" not in subject.rows or "propensity" not in (rows := subject.rows_by("arm")):
        return
    # Without candidates, an arm that was added late would seem to have lost impressions.
    if not len(rows) or "candidates" not in rows:
        return
    names = sorted(rows.labels("arm")[1])
    offers, like = rows.distinct(["candidates"])
    traffic = Traffic.of(names, rows.arm_indexes(names), rows["propensity"])
    eligible = offers.eligible(names).T @ np.bincount(like)
    found = sample_ratio_mismatch(replace(traffic, eligible=1.0 * eligible))
    if found.detected:
        yield (
            f"Sample ratio mismatch: the arm {found.arm!r} has {found.ratios[found.arm]:.1%} of "
            "the impressions that the logged propensities give it. If only won auctions are "
            "logged, rates are per impression won; if not, the missing impressions may bias them."
        )


def _notes(subject: Subject) -> Iterator[str]:
    yield _INTERVALS
    if subject.campaign and subject.campaign.auctions:
        yield "Rates are per impression won, and each policy wins other auctions."
    if not subject.status:
        rows = subject.rows
        yield f"From {len(rows):,} logged decisions; any whose windows are open are left out."
        if "user" not in rows:
            yield "The log has no `user`, so its rows are taken to be independent."
    elif (delay := subject.status.get("delay")) and delay["curve"]:
        yield (
            f"Young impressions count as far as they have matured; about "
            f"{delay['still_expected']:,.0f} {delay['outcome']} are still to come."
        )
        if delay["provisional"]:
            yield (
                f"Rates are provisional: they cover the first {duration(delay['horizon'])} of a "
                f"{duration(delay['window'])} window, which favours arms whose outcomes are quick."
            )
