"""Reads target files: campaigns, policy documents, or tables of probabilities."""

import codecs
import gzip
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from banditstream import BadDocument
from engine.errors import InputError
from engine.files.columns import texts
from engine.files.json_lines import parse_object
from engine.files.spelling import Spelling
from engine.files.table import Table
from engine.files.tables import open_table
from engine.offline.fields import Fields
from evaluation.batch import CONTEXT
from evaluation.offline.targets import DocumentTarget, TableTarget, Target

_HEAD_BYTES = 2**22
_ROUNDING = 0.011


def read_targets(path: Path, campaign: str | None, spelling: Spelling) -> dict[str, Target]:
    """By name. Of a file's campaigns this takes `campaign` if it is there, and else all."""
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
        first = parse_object(head) or parse_object(head.lstrip().partition(b"\n")[0]) or {}
        documents = head + file.read() if "campaign" in first and "arms" in first else None
    found: dict[str, Target]
    if documents:
        found = _documents(path, documents)
    elif not path.is_file():
        raise InputError(f"{path}: only policy documents can come from a pipe; save it to a file")
    elif "campaigns" in first or path.suffix.lower() in (".yaml", ".yml") or b"campaigns:" in head:
        # The learner is slow to import, and fixed targets have no use for it.
        from engine.campaigns import read_campaigns
        from engine.offline.learner import CampaignLearner

        found = {it.name: CampaignLearner(it) for it in read_campaigns(path)}
    else:
        with open_table(path, spelling, expect=["arm", "probability"]) as table:
            return {str(path): table_target(table)}
    if campaign in found:
        found = {campaign: found[campaign]}
    return {f"{path}:{name}" if len(found) > 1 else str(path): it for name, it in found.items()}


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: cannot be read; is it damaged or cut short?") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _documents(path: Path, text: bytes) -> dict[str, Target]:
    documents = [text] if parse_object(text) else filter(bytes.strip, text.splitlines())
    try:
        return {it.campaign: it for it in map(DocumentTarget, documents)}
    except BadDocument as error:
        raise InputError(f"{path}: {error}") from None


def table_target(table: Table) -> TableTarget:
    """`arm` and `probability`, conditional on every other column that has a name."""
    own = [table.find("arm"), table.find("probability")]
    if None in own:
        raise InputError(
            f"{table.name}: a target is a campaigns file, a policy document, or a table with the "
            f"columns arm and probability (its columns: {list(table.columns[:10])})"
        )
    conditions = [it for it in table.columns if it.strip() and it not in own]
    conditions = [it for it in conditions if not it.startswith("__index_level_")]
    sources = {"arm": "arm", "reward": "probability"} | {CONTEXT + it: it for it in conditions}
    fields = Fields(table, sources)
    chances: dict[tuple[str | None, ...], dict[str, float]] = defaultdict(dict)
    for rows in fields.batches(sources):
        numbers = fields.numbers(rows, "reward")
        fields.check(rows, "reward", (numbers < 0) | (numbers > 1), "use a share from 0 to 1")
        keys = (texts(rows.columns[it]).to_pylist() for it in conditions)
        arms = fields.names(rows, "arm").to_pylist()
        for line, arm, chance, *key in zip(rows.lines, arms, numbers.tolist(), *keys, strict=True):
            if arm in chances[tuple(key)]:
                raise InputError(f"{table.place(line)}: arm {arm!r} is listed twice; keep one")
            chances[tuple(key)][arm] = chance
    if not chances:
        raise InputError(f"{table.name} has no rows; list each arm with its probability")
    for values, row in chances.items():
        if abs((total := sum(row.values())) - 1) > _ROUNDING:
            where = f" for {dict(zip(conditions, values, strict=True))}" if conditions else ""
            raise InputError(f"{table.name}: the probabilities{where} add up to {total:.4g}, not 1")
    return TableTarget([it.removeprefix(CONTEXT) for it in conditions], chances)
