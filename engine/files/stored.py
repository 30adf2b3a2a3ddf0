"""A file's bytes, plain or gzipped, which can be read more than once."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from engine.errors import InputError

BLOCK_BYTES = 4 * 2**20  # also the longest row


@dataclass(frozen=True)
class Reading:
    stream: pa.NativeFile
    _file: pa.NativeFile
    _size: int

    def progress(self) -> float:
        return self._file.tell() / max(self._size, 1)


@dataclass(frozen=True)
class Stored:
    name: str  # for messages
    path: Path
    gzipped: bool

    @contextmanager
    def read(self, encoding: str = "utf-8") -> Iterator[Reading]:
        """The content, unzipped and as UTF-8. A fault in the file becomes an InputError."""
        with self.explaining_faults(encoding):
            # Not closed here: Arrow may still be reading ahead, and closes it when it has done.
            file = pa.OSFile(str(self.path))
            stream = pa.CompressedInputStream(file, "gzip") if self.gzipped else file
            stream = pa.transcoding_input_stream(stream, codecs.lookup(encoding).name, "utf-8")
            yield Reading(stream, file, file.size())

    @contextmanager
    def explaining_faults(self, encoding: str = "utf-8") -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowException, OSError) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                cause = f"not {encoding} text; name its encoding, as in --encoding cp1252 or utf-16"
            elif "straddl" in str(error):
                cause = f"a row is over {BLOCK_BYTES >> 20} MB long; is a quote left open?"
            else:
                cause = f"cannot be read; is it damaged or cut short? ({str(error).strip():.200})"
            raise InputError(f"{self.name}: {cause}") from None
