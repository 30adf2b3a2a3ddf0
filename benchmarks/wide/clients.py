"""`choose` and loading a policy, in each client, beside Vowpal Wabbit's `predict`."""

import os
import random
import sys
from pathlib import Path

import orjson

from banditstream import Client
from benchmarks.wide.inputs import played, write_json
from benchmarks.wide.timing import SCALES, Cost, duration, least_cpu, output_of, show
from engine.learning import policy_document

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
VW_PYTHON = Path(os.environ.get("VW_PYTHON", ROOT / ".venv-regret/bin/python"))
REQUESTS = 10_000


def write_inputs(root: Path, scale: int) -> tuple[Path, Path]:
    """Every request has its own id, and its own random half of the arms as `candidates`."""
    player, rng = played(scale), random.Random(0)
    requests = [
        {
            "id": f"{rng.getrandbits(128):032x}",
            "context": rng.choice(player.world.contexts),
            "candidates": rng.sample(player.world.arms, 5),
        }
        for _ in range(REQUESTS)
    ]
    document = policy_document(player.campaign, player.learner.fit(), 1)
    return write_json(root / "policy.json", document), write_json(root / "requests.json", requests)


def in_python(policy: Path, requests_file: Path) -> dict[str, float]:
    raw, requests = policy.read_bytes(), orjson.loads(requests_file.read_bytes())
    ids, contexts, offers = ([it[key] for it in requests] for key in requests[0])
    client = Client.from_documents([raw])

    def choose() -> None:
        for id, context in zip(ids, contexts, strict=True):
            client.choose("bench", id, context)

    def choose_among() -> float:
        # A new client, lest it remember these very offers from the last repeat.
        fresh, rows = Client.from_documents([raw]), zip(ids, contexts, offers, strict=True)
        return least_cpu(lambda: [fresh.choose("bench", *row).arm for row in rows], 1)

    return {
        "choose": least_cpu(choose, 9) / REQUESTS,
        "choose, with candidates": min(choose_among() for _ in range(3)) / REQUESTS,
        "choose_many": least_cpu(lambda: client.choose_many("bench", ids, contexts), 9) / REQUESTS,
        "load": least_cpu(lambda: Client.from_documents([raw]).choose("bench", "1")),
    }


def run(root: Path) -> None:
    output_of("go", "build", "-buildvcs=false", "-o", root / "choose", cwd=HERE / "go")
    output_of("npm", "run", "prepare", cwd=ROOT / "clients/js")
    found: dict[str, list[dict[str, float]]] = {"Python": [], "Go": [], "JavaScript": []}
    sizes, vw = [], None
    for scale in SCALES:
        files = write_inputs(root, scale)
        sizes.append(f"{200 * scale:,} contexts, {files[0].stat().st_size / 1000:.0f} KB")
        found["Python"].append(in_python(*files))
        found["Go"].append(orjson.loads(output_of(root / "choose", *files)))
        found["JavaScript"].append(orjson.loads(output_of("node", HERE / "choose.mjs", *files)))
        if vw is None and VW_PYTHON.exists():
            vw = orjson.loads(output_of(VW_PYTHON, HERE / "predict.py", files[1]))
    python = found["Python"][0]
    for language, runs in found.items():
        for what in (it for it in python if it in runs[0]):
            note = ""
            if language != "Python" and what != "load":
                note = f"{python[what] / runs[0][what]:.1f}× Python"
            if f"{what} allocations" in runs[0]:
                note += f"; {max(it[f'{what} allocations'] for it in runs):g} allocations"
            costs = [Cost(size, it[what]) for size, it in zip(sizes, runs, strict=True)]
            show(f"{language} {what}", *costs, note=note)
    if vw is None:
        print(f"Vowpal Wabbit was not run: there is no {VW_PYTHON}", file=sys.stderr)
    for what, seconds in (vw or {}).items():
        ours = python[what.replace("predict", "choose")]
        note = f"Python's {duration(ours)} is {seconds / ours:.1f}× as fast"
        show(f"VW {what}", Cost("200 contexts", seconds), note=note)
