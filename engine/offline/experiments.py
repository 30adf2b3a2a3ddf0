"""The statistics of experiments, on dataframes. Users import them from `banditstream.analysis`.

Each takes a frame with `arm` and `reward`, and uses `propensity`, `user`, `maturity`, `candidates`
and `open` where they are there. `columns` maps these to other names. `by="group"` compares groups.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from engine.errors import InputError
from engine.files.columns import texts
from engine.offline.fields import Fields
from engine.offline.frames import FrameTable
from engine.offline.outcomes import Outcomes as Rewards
from engine.offline.question import Question
from engine.offline.trials import compared, contest_of, read_trial, users_of
from evaluation.batch import Batch
from evaluation.experiments.best import Standing, standings
from evaluation.experiments.difference import Difference, Sample, welch
from evaluation.experiments.lift import TYPICAL_LIFT, Lift, lifts
from evaluation.experiments.mismatch import DEFAULT_ALPHA, Mismatch, Traffic, sample_ratio_mismatch
from evaluation.intervals import check_level
from policies.settings import Goal

if TYPE_CHECKING:
    from engine.reporting.parts import Report
    from evaluation.experiments.uplift import Uplift

Columns = Mapping[str, str] | None


def report(
    frame: Any,
    control: str | None = None,
    *,
    uplift: str | None = None,
    context: Sequence[str] = (),
    columns: Columns = None,
    campaign: str | None = None,
    goal: Goal | None = None,
    horizon: str | None = None,
) -> "Report":
    """What `banditstream report --log` gives. Print it, or call `to_dict()` or `to_html()`."""
    from engine.reporting.build import report_on_table  # it loads the whole model

    question = Question.of(columns or {}, context, campaign, goal, None, horizon)
    control, uplift = (None if it is None else _name(it) for it in (control, uplift))
    return report_on_table(FrameTable(frame), question, control, uplift)


def differences(
    frame: Any,
    control: str,
    *,
    by: str = "arm",
    columns: Columns = None,
    goal: Goal = "clicks",
    level: float = 0.95,
) -> dict[str, Difference]:
    """Welch's test against `control`: for one look at independent rows, with fixed shares."""
    batch = _read(frame, by, columns, goal)
    shown, names = batch.labels("arm")
    samples = {name: Sample.of(batch["reward"][shown == at]) for at, name in enumerate(names)}
    if (base := samples.pop(_name(control), None)) is None:
        raise InputError(f"the control {control!r} is not among {names[:20]}")
    return {name: welch(sample, base, level) for name, sample in samples.items()}


def lift(
    frame: Any,
    control: str,
    *,
    by: str = "arm",
    columns: Columns = None,
    goal: Goal = "clicks",
    level: float = 0.95,
    typical_lift: float = TYPICAL_LIFT,
) -> dict[str, Lift]:
    """Lift over `control`, with intervals that all hold however often you look."""
    check_level(level)
    contest, control = contest_of(_read(frame, by, columns, goal)), _name(control)
    if control not in (names := contest.names):
        raise InputError(f"the control {control!r} is not among {list(names[:20])}")
    each, base = 1 - (1 - level) / max(len(names) - 1, 1), names.index(control)
    return {
        name: lifts(contest.among([at, base]), control, each, typical_lift)[name]
        for at, name in enumerate(names)
        if at != base
    }


def best(
    frame: Any, *, by: str = "arm", columns: Columns = None, goal: Goal = "clicks", seed: int = 0
) -> dict[str, Standing]:
    """Each arm's chance of being the best, and its expected loss."""
    contest = contest_of(_read(frame, by, columns, goal))
    return standings(contest.among(contest.rivals), seed)


def mismatch(
    frame: Any,
    shares: Mapping[str, float] | None = None,
    *,
    by: str = "arm",
    columns: Columns = None,
    alpha: float = DEFAULT_ALPHA,
) -> Mismatch:
    """Whether traffic follows the rows' propensities, or else the planned `shares`.

    With `shares` and a `user` column, it counts users, since those are what was assigned.
    """
    batch = _read(frame, by, columns, None)
    if shares is None:
        if "propensity" not in batch:
            raise InputError("give the planned shares, or a column of propensities")
        offered = (arm for offer in batch.offers()[1] for arm in offer or ())
        names = sorted({*batch.labels("arm")[1], *offered})
        eligible = batch.eligible(names)
        traffic = Traffic.of(names, batch.arm_indexes(names), batch["propensity"], eligible)
        return sample_ratio_mismatch(traffic, alpha)
    names, planned = list(map(_name, shares)), np.array(list(shares.values()), float)
    if (
        set(batch.labels("arm")[1]) - set(names)
        or planned.min() <= 0
        or abs(planned.sum() - 1) > 1e-6
    ):
        raise InputError(f"shares must be above 0, add up to 1, and name every {by} in the frame")
    units = batch.with_column("user", users_of(batch)).distinct(["user", "arm"])[0]
    shown = units.arm_indexes(names)
    return sample_ratio_mismatch(Traffic.of(names, shown, planned[shown]), alpha)


def uplift(
    frame: Any,
    arm: str,
    control: str,
    context: Sequence[str],
    *,
    by: str = "arm",
    columns: Columns = None,
    goal: Goal = "clicks",
    level: float = 0.95,
    seed: int = 0,
) -> "Uplift":
    """Which contexts gain from `arm` over `control`, judged on a held-out half of the rows."""
    from evaluation.experiments import uplift as module  # scikit-learn is slow to import

    batch = _read(frame, by, columns, goal, [context] if isinstance(context, str) else context)
    return module.uplift(batch, _name(arm), _name(control), users_of(batch), level, seed)


def _name(label: object) -> str:
    """As a cell that holds it is read: `False` is false, and 1.0 is 1."""
    return str(texts(pa.array([label]))[0])


def _read(
    frame: Any, by: str, columns: Columns, goal: Goal | None, context: Sequence[str] = ()
) -> Batch:
    """What is compared becomes `arm`. With no goal, rewards are not read."""
    if by not in ("arm", "group"):
        raise InputError(f"by is {by!r}; use arm or group, and name its column in columns")
    fields = Fields(FrameTable(frame), columns or {})
    fields.require(by)
    rewards = Rewards(fields, goal, None, None) if goal else None
    return compared(read_trial(fields, rewards, context), by)
