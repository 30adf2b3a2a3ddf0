"""`banditstream evaluate`: what other policies would have earned on a log."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.export import source_flag
from engine.cli.flags import check_plot, flag
from engine.errors import InputError
from engine.files.spelling import Spelling, parse_columns, spelling_flags
from engine.offline.question import Question
from evaluation.errors import Unanswerable
from evaluation.offline.options import MAX_FOLDS, PROPENSITY_MODELS, REWARD_MODELS, Options
from policies.settings import Goal

if TYPE_CHECKING:
    from evaluation.offline.results import Evaluation

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("log", required=False)
@flag(
    "--target",
    "target_files",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    required=True,
    help="A campaigns file, a policy document, or a CSV of arm,probability. Repeat it to rank.",
)
@flag("--campaign", help="The campaign to evaluate, where the log has several.")
@source_flag
@flag(
    "--columns",
    metavar="FIELD=COLUMN,...",
    help="Columns that have other names, as in arm=item_id,reward=click.",
)
@flag("--context", metavar="FIELD,...", help="More fields for the reward and propensity models.")
@flag(
    "--goal",
    type=click.Choice(get_args(Goal)),
    help="The reward, in the engine's own logs.  [default: the target's, else the campaign's]",
)
@flag("--slice", "slice_name", metavar="NAME", help="Use only this slice, such as explore.")
@flag("--horizon", metavar="DURATION", help="Count only outcomes this quick, as in 1h.")
@flag(
    "--reward-model",
    type=click.Choice(REWARD_MODELS),
    default=Options.reward_model,
    help="Means by context and arm, means by arm, or boosted trees.",
)
@flag(
    "--propensity-model",
    type=click.Choice(PROPENSITY_MODELS),
    default=Options.propensity_model,
    help="How propensities are estimated.",
)
@flag("--folds", type=click.IntRange(1, MAX_FOLDS), default=Options.folds, help="To cross-fit by.")
@flag("--clip", type=_POSITIVE, help="The weight to clip or switch at.  [default: √rows]")
@flag("--shrinkage", type=_POSITIVE, help="λ of dros.  [default: --clip if given, else rows]")
@flag("--refits", type=click.IntRange(1), default=Options.refits, help="Updates of a learner.")
@flag("--level", type=float, default=Options.level, help="The intervals' coverage.")
@flag("--seed", type=click.IntRange(0), default=Options.seed, help="For folds and replay.")
@flag(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="A .png, .svg or .pdf to draw."
)
@flag("--json", "as_json", is_flag=True, help="Print every estimate, also the unreliable, as JSON.")
@spelling_flags
@backend_flags
def command(
    log: str | None,
    target_files: tuple[Path, ...],
    campaign: str | None,
    source: str | None,
    columns: str | None,
    context: str | None,
    goal: Goal | None,
    slice_name: str | None,
    horizon: str | None,
    plot: Path | None,
    as_json: bool,
    spelling: Spelling,
    backend: Backend,
    **settings: Any,
) -> None:
    """Estimate from a log what other policies would earn per impression.

    LOG is CSV, Parquet, JSON Lines or Vowpal Wabbit's dsjson; - is standard input. Without it,
    this reads the campaign's archive, or else the exploration topic.

    \b
    banditstream evaluate --campaign spring --target new.yaml
    banditstream evaluate log.csv --target a.csv --target b.csv --columns arm=item,reward=click
    """
    import orjson

    check_plot(plot)
    try:
        options = Options(**settings)
    except Unanswerable as error:
        raise InputError(f"--{error}") from None
    fields = [it.strip() for it in (context or "").split(",") if it.strip()]
    question = Question.of(parse_columns(columns), fields, campaign, goal, slice_name, horizon)
    with _spinner():
        found = _evaluate(log, source, target_files, question, options, spelling, backend)
    if as_json:
        click.echo(orjson.dumps(found.to_dict()))
    else:
        from rich.console import Console

        from engine.offline.view import evaluation_tables

        Console().print(*evaluation_tables(found), sep="\n")
    if plot:
        from engine.offline.plot import plot_evaluation

        plot_evaluation(found, plot)


def _spinner() -> AbstractContextManager[object]:
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console  # slow to import

    return Console(stderr=True).status("Evaluating")


def _evaluate(
    log: str | None,
    source: str | None,
    target_files: Sequence[Path],
    question: Question,
    options: Options,
    spelling: Spelling,
    backend: Backend,
) -> "Evaluation":
    from engine.memory import keep_freed_memory
    from engine.offline.sources import evaluate_file, evaluate_topic
    from engine.offline.targets import read_targets

    keep_freed_memory()
    targets = {
        name: target
        for path in target_files
        for name, target in read_targets(path, question.campaign, spelling).items()
    }
    if log is None:
        return evaluate_topic(backend, source, targets, question, options)
    return evaluate_file(log, spelling, targets, question, options)
