"""Set aside what does not fit in memory, while one command runs."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Generic, TypeVar

from streamdrift.errors import StreamdriftError

MAX_IN_MEMORY_BYTES = 128 << 20

T = TypeVar("T")


class Spool(Generic[T]):
    """Keeps pickled items in a temporary file, to be read back in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0

    def put(self, item: T) -> int:
        """Store an item, and return the key by which to get it back."""
        key = self._file.seek(self._end)
        try:
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise StreamdriftError(
                f"Cannot write to {gettempdir()}: {error.strerror}. Point TMPDIR at a folder with "
                "room for twice the uncompressed data."
            ) from None
        self._end = self._file.tell()
        return key

    def get(self, key: int) -> T:
        self._file.seek(key)
        item: T = pickle.load(self._file)
        return item


@contextmanager
def spooling(_: type[T]) -> Iterator[Spool[T]]:
    """Open a spool. Its file has no name, so no loan's data stays behind after a crash."""
    with SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as file:
        yield Spool(file)
