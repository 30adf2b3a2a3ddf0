"""Writes columns as JSON text, a whole column at a time."""

from collections.abc import Mapping, Sequence

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from engine.files.columns import is_text, mask, matches, only, texts


def json_values(cells: pa.Array) -> pa.Array:
    """Each cell as JSON; null where it is null, or a number that JSON cannot hold."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return json_values(cells.dictionary_decode())
    if pa.types.is_floating(kind):
        return texts(only(cells, mask(pc.is_finite(cells))))
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.string())
    if pa.types.is_nested(kind):
        values = cells.to_pylist(maps_as_pydicts="lossy" if pa.types.is_map(kind) else None)
        return dumped(values)
    cells = cells.cast(pa.string()) if is_text(cells) else texts(cells)
    if matches(cells, r'["\\\x00-\x1f]').any():
        return dumped(cells.to_pylist())
    return joined('"', cells, '"')


def dumped(values: Sequence[object]) -> pa.Array:
    each = (v if v is None else orjson.dumps(v, str, orjson.OPT_NON_STR_KEYS) for v in values)
    return pa.array(each, pa.string())


def joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def members(fields: Mapping[str, pa.Array]) -> list[pa.Array]:
    """`"name":value,` for each field of JSON values."""
    return [joined(f"{orjson.dumps(name).decode()}:", cells, ",") for name, cells in fields.items()]


def json_objects(each_member: Sequence[pa.Array]) -> pa.Array:
    """Objects made of `members`, leaving out those that are null."""
    inside = pc.binary_join_element_wise(*each_member, "", null_handling="replace")
    return joined("{", pc.ascii_rtrim(inside, ","), "}")
