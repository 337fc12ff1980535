"""A text file of any encoding and line ending, as UTF-8 in whole lines."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from streamdrift.errors import InputError

BLOCK_CHARACTERS = 12 << 20
LONGEST_LINE = 16 << 20


class Text:
    def __init__(self, file: BinaryIO, encoding: str, place: str) -> None:
        # An undecodable byte is let through, to fail where its line is known.
        self._file = io.TextIOWrapper(file, encoding, "surrogateescape")
        self._encoding, self.place, self.lines_read = encoding, place, 0

    def block(self) -> bytes:
        """The next lines, or nothing at the end."""
        return self._read(BLOCK_CHARACTERS)

    def lines(self) -> Iterator[bytes]:
        return iter(lambda: self._read(0), b"")

    def _read(self, characters: int) -> bytes:
        try:
            text, rest = self._file.read(characters), self._file.readline(LONGEST_LINE)
            data = (text + rest).encode()
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeEncodeError) else ""
            line = self.lines_read + before.count("\n") + 1
            raise InputError(
                f"{self.place}, line {line}: this is not {self._encoding} text. Name the file's "
                "encoding with --encoding, for example gbk, cp1252 or utf-16."
            ) from None
        if b"\0" in data:
            raise InputError(f"{self.place} is not text. If it is UTF-16, add --encoding utf-16.")
        if len(rest) == LONGEST_LINE:
            raise InputError(f"{self.place} has a line of over {LONGEST_LINE >> 20} MiB.")
        if not self.lines_read:
            data = data.removeprefix("\ufeff".encode())
        self.lines_read += data.count(b"\n") + (data[-1:] not in b"\n")
        return data
