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


def _keys_of_every_command(ctx: click.Context) -> set[str]:
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    commands = (group.get_command(ctx, name) for name in group.list_commands(ctx))
    return {key for command in commands if command for key in _parameters_by_key(command)}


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
        elif option := parameters.get(key):
            lone = option.multiple and isinstance(value, str)
            ctx.default_map[str(option.name)] = [value] if lone else value
        elif key not in _keys_of_every_command(ctx):
            raise InputError(f"{path}: no command has a flag --{key}; see `banditstream --help`")


config_flag = flag(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="A YAML file of flags and values. Each flag is also a BANDITSTREAM_* variable.",
)


class Duration(click.ParamType):
    """In milliseconds, written as campaigns write theirs."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from engine.campaigns.setting import Setting

        return Setting(param.opts[0] if param else "", value).duration_ms()
