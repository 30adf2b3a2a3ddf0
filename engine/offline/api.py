"""Offline evaluation from Python. Users import it as `banditstream.analysis`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from banditstream import BadDocument
from engine.errors import InputError
from engine.files.spelling import Spelling
from engine.offline.frames import FrameTable
from engine.offline.question import Question
from engine.offline.sources import evaluate_file, evaluate_table
from engine.offline.targets import read_targets, table_target
from evaluation.offline.options import Options
from evaluation.offline.results import Evaluation
from evaluation.offline.targets import DocumentTarget, Target
from policies.settings import Goal


def evaluate(
    log: Any,
    target: Any = None,
    *,
    targets: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    context: Sequence[str] = (),
    campaign: str | None = None,
    goal: Goal | None = None,
    slice: str | None = None,
    horizon: str | None = None,
    **options: Any,
) -> Evaluation:
    """What `target`, or each of the named `targets`, would earn per impression of `log`.

    `log` is a dataframe or a path. A target is a path, a mapping or series of probabilities, a
    dataframe with `arm` and `probability`, a policy document, or `{"campaigns": …}` to replay.
    The other arguments are the flags of `banditstream evaluate`.
    """
    if (target is None) == (targets is None) or not isinstance(targets, Mapping | None):
        raise InputError("give either a target or targets={name: target}")
    named = {"target": target} if targets is None else targets
    policies: dict[str, Target] = {}
    for name, given in named.items():
        found = _targets(given, name, campaign)
        policies |= {f"{name}:{key}" if len(found) > 1 else name: it for key, it in found.items()}
    question = Question.of(columns or {}, context, campaign, goal, slice, horizon)
    if isinstance(log, str | os.PathLike):
        return evaluate_file(Path(log), Spelling(), policies, question, Options(**options))
    return evaluate_table(FrameTable(log), policies, question, Options(**options))


def plot(evaluation: Evaluation, path: str | Path) -> None:
    """Draws the estimates and their intervals to a .png, .svg or .pdf file."""
    from engine.offline.plot import plot_evaluation  # matplotlib is slow to import

    plot_evaluation(evaluation, path)


def _targets(given: Any, name: str, campaign: str | None) -> Mapping[str, Target]:
    if isinstance(given, str | os.PathLike):
        return read_targets(Path(given), campaign, Spelling())
    if getattr(given, "ndim", None) == 1 and hasattr(given, "to_dict"):  # a pandas Series
        given = given.to_dict()
    if isinstance(given, Mapping) and isinstance(given.get("campaigns"), Mapping):
        from engine.campaigns import parse_campaign
        from engine.offline.learner import CampaignLearner

        specs = given["campaigns"]
        names = [campaign] if campaign and campaign in specs else specs
        return {it: CampaignLearner(parse_campaign(it, specs[it])) for it in names}
    if isinstance(given, Mapping) and isinstance(given.get("arms"), list):
        try:
            return {name: DocumentTarget(given)}
        except BadDocument as error:
            raise InputError(f"{name}: {error}") from None
    if isinstance(given, Mapping) and "probability" not in given:
        given = {"arm": list(given), "probability": list(given.values())}
    return {name: table_target(FrameTable(given, name))}
