"""A summary as bytes: one byte of format version, then a compressed header and columns."""

import cramjam
import numpy as np
import orjson

from policies.tallies.ledger import Axis, Ledger
from policies.tallies.sample import Sample
from policies.tallies.summary import LEDGER_WIDTHS, Summary

FORMAT = 1


def pack(summary: Summary) -> bytes:
    ledgers = [getattr(summary, name) for name in LEDGER_WIDTHS]
    sample = summary.sample.to_bytes() if summary.sample else b""
    header = {
        "sample_bytes": len(sample),
        "now_ms": summary.now_ms,
        "names": {axis.name: names for axis, names in summary.names.items()},
        "crowded_fields": summary.crowded_fields,
        "fences": summary.fences,
        "rows": [len(ledger.keys) for ledger in ledgers],
    }
    numbers = np.concatenate(
        [part for it in ledgers for part in (np.diff(it.keys, prepend=0), it.counts.T.ravel())]
    )
    # All first bytes, then all second bytes and so on: the high ones are long runs of zeros.
    planes = numbers.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes()
    body = orjson.dumps(header, option=orjson.OPT_SORT_KEYS) + b"\n" + sample + planes
    return bytes([FORMAT]) + bytes(cramjam.zstd.compress(body, level=1))


def unpack(data: bytes) -> Summary:
    if data and data[0] > FORMAT:
        raise ValueError(
            f"these tallies have format {data[0]}, which is newer than this release's {FORMAT}; "
            "upgrade Banditstream"
        )
    try:
        text, _, planes = bytes(cramjam.zstd.decompress(data[1:])).partition(b"\n")
        header = orjson.loads(text)
    except (cramjam.DecompressionError, orjson.JSONDecodeError) as error:
        raise ValueError(f"these tallies are damaged: {error}") from None
    size = header["sample_bytes"]
    sample = Sample.from_bytes(planes[:size]) if size else None
    numbers = np.frombuffer(planes[size:], np.uint8).reshape(8, -1).T.copy().view("<i8").ravel()
    ledgers = {}
    for (name, width), rows in zip(LEDGER_WIDTHS.items(), header["rows"], strict=True):
        steps, counts, numbers = np.split(numbers, [rows, rows * (width + 1)])
        ledgers[name] = Ledger(np.cumsum(steps), counts.reshape(width, rows).T.copy())
    names = {Axis[axis]: tuple(names) for axis, names in header["names"].items()}
    crowded, fences = tuple(header["crowded_fields"]), tuple(header["fences"])
    return Summary(header["now_ms"], names, crowded, fences=fences, sample=sample, **ledgers)
