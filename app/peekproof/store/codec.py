"""Blobs: a format version, how they are compressed, then MessagePack."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import msgpack

from peekproof.errors import UnavailableError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT = 2

_COMPRESS_ABOVE = 1024
_PLAIN, _COMPRESSED = bytes([FORMAT, 0]), bytes([FORMAT, 2])
# Releases up to 0.2.0 used zlib, which takes three times as long.
_UNPACKERS: tuple[Callable[[bytes], bytes], ...] = bytes, zlib.decompress, zstd.decompress
_decoder = cache(msgpack.Decoder)


def pack(value: object) -> bytes:
    encoded = msgpack.encode(value)
    if len(encoded) > _COMPRESS_ABOVE:
        return _COMPRESSED + zstd.compress(encoded, 1)
    return _PLAIN + encoded


def unpack(blob: bytes, kind: Any) -> Any:
    if blob[0] > FORMAT:
        raise UnavailableError("This data was written by a newer release: upgrade Peekproof.")
    return _decoder(kind).decode(_UNPACKERS[blob[1]](blob[2:]))
