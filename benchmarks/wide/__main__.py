"""Times clients, commands, refits and the gateway, each on two inputs, one ten times the other.

With no PART, all of them. Growth is that of CPU time where it is shown, and else of wall time.
"""

import os
import tempfile
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from benchmarks.wide import clients, commands, gateway, refits

PARTS = {
    "clients": clients.run,
    "refits": refits.run,
    "send": commands.send,
    "backfill": commands.backfill,
    "start-up": commands.start_up,
    "gateway": gateway.run,
    "offline": commands.offline,
    "simulate": commands.simulate,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    # Else every command would compile all that it imports, which no installation does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as root, threadpool_limits(1):
        for part in parts or PARTS:
            PARTS[part](Path(root))


if __name__ == "__main__":
    main()
