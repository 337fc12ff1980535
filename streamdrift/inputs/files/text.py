"""Read a text file of any encoding and line ending as UTF-8, in whole lines."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from streamdrift.errors import InputError

BLOCK_CHARACTERS = 12 << 20
MAX_LINE_CHARACTERS = 16 << 20


class TextReader:
    """Reads text in blocks, and counts its lines so that a fault can be named with its line."""

    def __init__(self, file: BinaryIO, encoding: str, place: str) -> None:
        # An undecodable byte is let through, to fail where its line is known.
        self._file = io.TextIOWrapper(file, encoding, "surrogateescape")
        self._encoding, self.place, self.lines_read = encoding, place, 0
        self._peeked = ""

    def first_character(self) -> str:
        """Look at the first character that is not blank, before anything has been read."""
        self._peeked = self._read(1024, to_line_end=False).decode()
        self.lines_read = 0
        return self._peeked.lstrip()[:1]

    def whole(self, max_characters: int) -> bytes | None:
        """Return all the text, however long its lines, or None if it is over `max_characters`."""
        data = self._read(max_characters, to_line_end=False)
        return None if self._read(1, to_line_end=False) else data

    def block(self) -> bytes:
        """Return the next block of whole lines, which is empty at the end."""
        return self._read(BLOCK_CHARACTERS)

    def lines(self) -> Iterator[bytes]:
        """Give the following lines one at a time."""
        return iter(lambda: self._read(0), b"")

    def _read(self, characters: int, to_line_end: bool = True) -> bytes:
        try:
            text, self._peeked = self._peeked + self._file.read(characters), ""
            rest = self._file.readline(MAX_LINE_CHARACTERS) if to_line_end else ""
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
        if len(rest) == MAX_LINE_CHARACTERS:
            raise InputError(f"{self.place} has a line of over {MAX_LINE_CHARACTERS >> 20} MiB.")
        if not self.lines_read:
            data = data.removeprefix("\ufeff".encode())
        self.lines_read += data.count(b"\n")
        if data and not data.endswith(b"\n"):
            self.lines_read += 1
        return data
