"""What a feature policy's model has learned, as lines for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

_MAX_LISTED = 12
_STAGES = {
    "even": "No outcome has arrived yet, so the split is even.",
    "design": "Serving an orthogonal design, until there are enough outcomes to go on.",
    "waiting": "The default policy serves until two arms' models pass.",
    "testing": "The default policy serves until the forests prove better on held-out decisions.",
    "withdrawn": "The forests have lately done worse than one arm, so the default policy serves.",
    "personalising": "The forests serve.",
}


def model_lines(model: Mapping[str, Any]) -> Iterator[str]:
    if "stage" in model:
        yield _STAGES[model["stage"]]
    if arms := model.get("arms"):
        yield _listed("Models", [f"{name} {_state(it)}" for name, it in arms.items()])
    if fields := model.get("fields"):
        yield _listed("Important fields", [f"{name} {it:.0%}" for name, it in fields.items()])
    if terms := model.get("terms"):
        yield _listed("What sets arms apart", [f"{it['term']} {it['size']:.2f}" for it in terms])
    for part, options in model.get("parts", {}).get("options", {}).items():
        ranked = sorted(options.items(), key=lambda it: -it[1]["lift"])
        yield _listed(f"Lift by {part}", [f"{name} {it['lift']:+.0%}" for name, it in ranked])
    if wear := model.get("wear"):
        yield _listed("Rate left", [f"{it['left']:.0%} after {it['seen']} seen" for it in wear])
    if (kept := model.get("gain_kept")) is not None:
        yield f"The policy document keeps {kept:.0%} of the model's gain over an even split."


def _state(arm: Mapping[str, Any]) -> str:
    return arm["state"] + ("" if arm["auc"] is None else f" (AUC {arm['auc']:.2f})")


def _listed(title: str, items: list[str]) -> str:
    more = f" and {len(items) - _MAX_LISTED:,} more" if len(items) > _MAX_LISTED else ""
    return f"{title}: {', '.join(items[:_MAX_LISTED])}{more}."
