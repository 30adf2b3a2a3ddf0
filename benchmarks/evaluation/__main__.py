"""python -m benchmarks.evaluation [speed] [scale] [coverage] [peeking] [watching]"""

import argparse
from importlib import import_module

from benchmarks.evaluation import speed

PARTS = ("speed", "scale", "coverage", "peeking", "watching")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all"
    )
    parser.add_argument("--rows", type=int, help="default: a million for speed, fifty for scale")
    parser.add_argument("--runs", type=int, default=1000, help="for the last three")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    parser.add_argument("--resamples", type=int, default=speed.RESAMPLES, help="of obp's bootstrap")
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    for part in filter((flags.parts or PARTS).__contains__, PARTS):
        if part == "speed":
            speed.report(flags.rows or 1_000_000, flags.resamples)
        elif part == "scale":
            speed.report(flags.rows or 50_000_000)
        else:
            import_module(f"benchmarks.evaluation.{part}").report(
                range(flags.seed, flags.seed + flags.runs)
            )
