"""Follows a file of policy documents, one a line."""

import os
from contextlib import suppress
from pathlib import Path

from banditstream.errors import BadDocument, Unavailable
from banditstream.parsing import decode
from banditstream.sources.source import Source

POLL_SECONDS = 0.2


class FileSource(Source):
    retry_seconds = POLL_SECONDS

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(os.fspath(path))
        self._path = Path(path).absolute()
        self._loaded_stamp: tuple[int, ...] | None = None

    def load(self) -> None:
        stamp = self._stamp()
        text = self._path.read_text(encoding="utf-8-sig")
        # Not splitlines(): a name may hold U+2028.
        documents: list[object] = [line for line in text.split("\n") if line.strip()]
        if not documents and self.store.policies:
            # `banditstream policy > file` leaves it so while it starts, and when it fails.
            raise Unavailable("the file is empty")
        with suppress(BadDocument):
            documents = [decode(text)]  # a lone document may be spread over lines
        self.store.replace_all(documents)
        self._loaded_stamp = stamp
        self.store.confirm()

    def follow(self) -> None:
        previous = None
        while not self.stopping.wait(POLL_SECONDS):
            stamp = self._stamp()
            if stamp == self._loaded_stamp:
                self.store.confirm()
            elif stamp == previous:  # it has stopped changing, so its writer is probably done
                self.load()
            previous = stamp

    def _stamp(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
