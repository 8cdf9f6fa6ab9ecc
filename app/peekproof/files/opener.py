"""A file's bytes, on disk or uploaded, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from peekproof.errors import InvalidInputError, TooLargeError

_GZIP = b"\x1f\x8b"
# As Excel's "Unicode Text" and PowerShell's output begin.
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class File:
    """Opens as often as asked, and knows how far it has been read."""

    def __init__(self, content: Path | bytes, name: str = "", limit: int | None = None) -> None:
        """`limit` is the most bytes that an upload may hold once it is unpacked."""
        self.name, self.limit = name, limit
        if limit and isinstance(content, bytes) and content.startswith(_GZIP):
            content = self._unpacked(content, limit)
        self._content = content
        self._size = len(content) if isinstance(content, bytes) else content.stat().st_size
        self._latest: IO[bytes] = io.BytesIO()
        self._zipped = False
        self._zipped = not limit and self.start().startswith(_GZIP)

    def _unpacked(self, content: bytes, limit: int) -> bytes:
        """Takes one member only, since a million empty ones would be small and slow."""
        unpacker = zlib.decompressobj(wbits=31)
        with suppress(zlib.error):
            self.check_size(len(content := unpacker.decompress(content, limit + 1)))
        if not unpacker.eof or unpacker.unused_data:
            raise InvalidInputError("The gzip file is damaged, or is several joined together.")
        return content

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        content = self._content
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            outer, self._latest = self._latest, file
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self._zipped else file
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise InvalidInputError(f"The file is damaged or cut short: {error}.") from None
            finally:
                self._latest = outer

    @contextmanager
    def lines(self) -> Iterator[io.TextIOWrapper]:
        """The lines of a text file, with their ends."""
        encoding = "utf-16" if self.start().startswith(_UTF_16) else "utf-8-sig"
        try:
            with self.open() as file, io.TextIOWrapper(file, encoding, newline="") as text:
                yield text
        except UnicodeDecodeError:
            raise InvalidInputError(
                "The file is not UTF-8 text, Parquet or xlsx. Save it as one of those; in a "
                'spreadsheet, as "CSV UTF-8".'
            ) from None

    def start(self) -> bytes:
        with self.open() as file:
            return file.read(4)

    def check_size(self, unpacked: int) -> None:
        if self.limit and unpacked > self.limit:
            raise TooLargeError(
                f"An upload may hold {self.limit >> 20} MiB once it is unpacked. The command "
                "line takes files of any size."
            )

    @property
    def share_read(self) -> float:
        return 0 if self._latest.closed else self._latest.tell() / max(self._size, 1)
