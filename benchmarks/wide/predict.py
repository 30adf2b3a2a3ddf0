"""Vowpal Wabbit's `predict` from Python, on text that is ready made. It draws no arm."""

import json
import sys
import time
from pathlib import Path

from vowpalwabbit import Workspace

requests = json.loads(Path(sys.argv[1]).read_text())[:1000]
workspace = Workspace("--cb_explore_adf -q ca --epsilon 0.05 --quiet")
ALL = [f"arm-{arm}" for arm in range(10)]


def seconds_each(offers):
    examples = [
        "\n".join(["shared |c " + " ".join(it["context"].values()), *(f"|a {arm}" for arm in arms)])
        for it, arms in zip(requests, offers, strict=True)
    ]
    times = []
    for _ in range(5):
        start = time.process_time()
        for example in examples:
            workspace.predict(example)
        times.append(time.process_time() - start)
    return min(times) / len(examples)


some = [it["candidates"] for it in requests]
every = [ALL] * len(requests)
print(json.dumps({"predict": seconds_each(every), "predict, with candidates": seconds_each(some)}))
