"""Finds the command, and imports only that one."""

import logging
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from engine.errors import InputError
from state.errors import StateError
from streams.errors import StreamError

# Each name is a module beside this one that defines `command`, or a command in `operate`.
SUMMARIES = {
    "demo": "Watch the engine learn from simulated traffic.",
    "apply": "Check campaigns and put them into effect.",
    "send": "Put the rows of files on an event topic.",
    "check": "Show what a worker would make of the topics.",
    "run": "Run a worker.",
    "serve": "Serve policies, take events and show the dashboard, over HTTP.",
    "status": "Show counts, rates, probabilities, lag and warnings.",
    "policy": "Print the current policy documents.",
    "simulate": "Run campaigns against a described world, and show regret.",
    "evaluate": "Estimate from a log what another policy would earn.",
    "report": "Show each group's and arm's lift.",
    "export": "Write logged decisions to Parquet.",
    "pause": "Stop serving arms, or a whole campaign.",
    "resume": "Serve them again.",
    "add-arm": "Add arms to a campaign.",
    "remove-arm": "Remove arms from a campaign.",
    "set-policy": "Change a campaign's policy.",
    "exclude": "Leave a period or a context value out of learning.",
    "include": "Undo that.",
    "freeze": "Keep serving the current weights.",
    "rollback": "Serve an earlier version's weights.",
    "unfreeze": "End a freeze or a rollback.",
    "reset": "Learn afresh, keeping lifetime counts.",
    "delete": "Withdraw a campaign.",
    "history": "Show what changed and when.",
    "dead-letters": "Show the events that were refused, and why.",
    "resend": "Send dead letters again.",
}


class _WithoutPandas:
    """Where pandas is installed, pyarrow spends a quarter of a second importing it, for nothing."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("commands do not use pandas", name=name)


class Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        sys.meta_path.insert(0, _WithoutPandas)
        # As Ctrl-C does, so that temporary files, which may hold every decision, are removed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        name = cmd_name.replace("-", "_")
        if find_spec(f"engine.cli.{name}"):
            return import_module(f"engine.cli.{name}").command
        return getattr(import_module("engine.cli.operate"), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (InputError, StateError, StreamError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="banditstream-engine")
def main() -> None:
    """A real-time bandit engine for ad tech.

    Commands use the embedded back end in ./banditstream-data, or Kafka with --kafka HOST:PORT.
    """
    # Our matrices are small: a pool of BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Kafka's client logs errors that we report ourselves, and better.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
