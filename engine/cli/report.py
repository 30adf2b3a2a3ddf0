"""`banditstream report`: each group's and arm's lift."""

from pathlib import Path
from typing import get_args

import click

from engine.backend import Backend
from engine.cli.backend import backend_flags
from engine.cli.export import source_flag
from engine.cli.flags import flag
from engine.errors import InputError
from engine.files.spelling import Spelling, parse_columns, spelling_flags
from engine.offline.question import Question
from policies.settings import Goal


@click.command()
@click.argument("name", metavar="[CAMPAIGN]", required=False)
@flag("--campaign", help="The same as CAMPAIGN, which can be left out if there is only one.")
@flag("--control", metavar="ARM", help="The arm to compare the others with.  [default: the first]")
@flag("--uplift", metavar="NAME", help="Show which contexts gain from this arm or group.")
@flag("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write this page.")
@flag("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@flag("--log", metavar="FILE", help="Report on a CSV, Parquet or JSON Lines log instead.")
@flag("--columns", metavar="FIELD=COLUMN,...", help="The log's columns that have other names.")
@flag("--context", metavar="FIELD,...", help="Fields for --uplift, beside the campaign's.")
@flag("--goal", type=click.Choice(get_args(Goal)), help="The reward, if not the campaign's.")
@flag("--horizon", metavar="DURATION", help="Count only outcomes this quick, as in 1h.")
@source_flag
@spelling_flags
@backend_flags
def command(
    name: str | None,
    campaign: str | None,
    control: str | None,
    uplift: str | None,
    html: Path | None,
    as_json: bool,
    log: str | None,
    columns: str | None,
    context: str | None,
    goal: Goal | None,
    horizon: str | None,
    source: str | None,
    spelling: Spelling,
    backend: Backend,
) -> None:
    """Show each group's and arm's lift, with intervals that hold however often you look.

    \b
    banditstream report spring --html spring.html
    banditstream report --log mail.csv --columns arm=segment,reward=visit --control none
    """
    import orjson

    from engine.files.tables import open_table
    from engine.reporting.build import report_on_engine, report_on_table
    from engine.reporting.text import print_report

    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise InputError(f"--html is {html}; use a name ending in .html, in a folder that exists")
    if log is None and name and Path(name).suffix.lower() in (".csv", ".parquet", ".jsonl", ".gz"):
        log, name = (name, None) if Path(name).is_file() else (None, name)
    fields = [it.strip() for it in (context or "").split(",") if it.strip()]
    question = Question.of(parse_columns(columns), fields, name or campaign, goal, None, horizon)
    if log is None:
        report = report_on_engine(backend, source, question, control, uplift)
    else:
        with open_table(log, spelling, ["arm", "reward", *question.columns.values()]) as table:
            report = report_on_table(table, question, control, uplift)
    if as_json:
        click.echo(orjson.dumps(report.to_dict()))
    else:
        print_report(report)
    if html:
        html.write_text(report.to_html(), encoding="utf-8")
