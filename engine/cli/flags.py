"""Flags that also come from a BANDITSTREAM_* variable or the --config file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from engine.errors import InputError

# The one key of the file that is no flag.
SOURCES = "sources"

F = TypeVar("F", bound=Callable[..., Any])


def flag(name: str, *declarations: str, **attributes: Any) -> Callable[[F], F]:
    """`click.option` for `--some-name`, read from BANDITSTREAM_SOME_NAME when it is not given."""
    variable = "BANDITSTREAM_" + name.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", not attributes.get("is_flag"))
    return click.option(name, *declarations, envvar=variable, **attributes)


def _parameters_by_key(command: click.Command) -> dict[str, click.Option]:
    options = (parameter for parameter in command.params if isinstance(parameter, click.Option))
    return {option.opts[0].removeprefix("--"): option for option in options}


def _options_of_every_command(ctx: click.Context) -> dict[str, click.Option]:
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    commands = (group.get_command(ctx, name) for name in group.list_commands(ctx))
    return {key: it for each in commands if each for key, it in _parameters_by_key(each).items()}


def _load_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    from engine.documents import read_document

    try:
        # Everything stays text, for each flag to convert: a password may look like a number.
        settings = read_document(path) or {}
    except InputError as error:
        # The parser's own words may quote a secret.
        raise InputError("".join(str(error).partition("not valid YAML")[:2])) from None
    if not isinstance(settings, dict):
        raise InputError(f"{path}: expected flags and values, such as `kafka: localhost:9092`")
    parameters = _parameters_by_key(ctx.command)
    ctx.default_map = {}
    for written, value in settings.items():
        key = written.replace("_", "-")
        if key == SOURCES:
            ctx.meta[SOURCES] = path, value
            continue
        # Another command's key is checked too, or `source:` would pass for `export --source`.
        option = parameters.get(key) or _options_of_every_command(ctx).get(key)
        remedy = f"did you mean `{SOURCES}`?" if key == "source" else "see `banditstream --help`"
        if not option:
            raise InputError(f"{path}: no command has a flag --{key}; {remedy}")
        values = value if option.multiple and isinstance(value, list) else [value]
        if any(isinstance(it, list | dict) for it in values):
            remedy = "part brokers with commas" if key == "kafka" else remedy
            raise InputError(
                f"{path}: {key} holds a list or a map, where a value belongs; {remedy}"
            )
        if key in parameters:
            ctx.default_map[str(option.name)] = values if option.multiple else value


config_flag = flag(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="A YAML file of flags and values. Each flag is also a BANDITSTREAM_* variable.",
)


def check_plot(plot: Path | None) -> None:
    """Before the work, which may take minutes."""
    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise InputError(f"--plot is {plot}; use a .png, .svg or .pdf file in a folder that exists")


class Duration(click.ParamType):
    """In milliseconds, written as campaigns write theirs."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from engine.campaigns.setting import Setting

        return Setting(param.opts[0] if param else "", value).duration_ms()
