"""Applies a file without undoing what was changed by other means since it was last applied."""

from typing import Any

from engine.errors import InputError
from engine.operations.records import Desired, Spec

# A map whose entries only make sense together.
_WHOLE = (["policy"],)


def merge_file(name: str, current: Desired, written: Spec) -> Spec:
    """The file wins where it has changed, and the campaign as it stands wins elsewhere."""
    if current.spec is None:
        return written
    base = current.last_applied or _without_pauses(current.spec)
    if "parts" in written:
        # A combination that a file leaves out is still an arm, and keeps its pause.
        unset: Spec = {arm: {} for arm in current.spec["arms"] if "parts" in current.spec}
        base, written = (it | {"arms": unset | it["arms"]} for it in (base, written))
    return _merge([name], base, current.spec, written)


def _without_pauses(spec: Spec) -> Spec:
    """With no earlier file to compare with, all that is kept is what is paused."""
    arms = {
        name: {key: it for key, it in arm.items() if key != "paused"}
        for name, arm in spec["arms"].items()
    }
    return spec | {"arms": arms, "paused": False}


def _merge(path: list[str], base: Any, live: Any, written: Any) -> Any:
    if written in (base, live):
        return live
    if live == base:
        return written
    if isinstance(live, dict) and isinstance(written, dict) and path[1:] not in _WHOLE:
        base = base if isinstance(base, dict) else {}
        merged = {
            key: _merge([*path, key], base.get(key), live.get(key), written.get(key))
            for key in live | written
        }
        return {key: value for key, value in merged.items() if value is not None}
    if written is None and path[1:-1] == ["arms"]:
        return None  # removing an arm serves whoever paused it too
    raise InputError(
        f"{'.'.join(path)} has changed both in the file and, by other means, since the last apply; "
        "see `banditstream history`, then match the file to it, or overrule it with --force"
    )
