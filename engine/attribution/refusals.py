"""Dead letters for conversions that only their decision's campaign could refuse."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from engine.attribution.decisions import TermsColumn
from engine.attribution.outcomes import Outcomes
from engine.events.admission import no_rate
from engine.events.dead_letters import Letter
from engine.events.rows import topic_checksum
from engine.events.schema import MAX_VALUE


def refusals(rows: pa.RecordBatch, refused: Outcomes, topics: Iterable[str]) -> Iterator[Letter]:
    """The bytes are gone by now, so each letter only says where they are."""
    names = {topic_checksum(topic): topic for topic in topics}
    terms = TermsColumn(rows)
    for item, row in zip(refused.items, refused.owners.tolist(), strict=True):
        campaign = f"the campaign {terms.distinct[terms.codes[row]].campaign!r}"
        reason = no_rate(item["currency"].decode(), campaign)
        if item["worth_micros"]:
            reason = f"value is over {MAX_VALUE:g} once {campaign} has priced it"
        place = names.get(int(item["topic"]), "?"), int(item["partition"]), int(item["offset"])
        decision = rows["id"][row].as_py()
        yield Letter(*place, f"{reason}; then send it again (id {decision!r})", None, "conversions")
