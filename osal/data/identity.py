"""A hash of what an image file shows, which an edit of its metadata leaves alone. No pixel is decoded."""

import hashlib
import io
import re
import struct
from collections.abc import Iterator

from PIL import Image, TiffImagePlugin

# In a JPEG's coded data, FF is followed only by a zero, a restart marker or padding.
JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
JPEG_END = 0xD9
JPEG_METADATA = {*range(0xE0, 0xF0), 0xFE}  # APPn and COM
PNG_PICTURE = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT"}
WEBP_PICTURE = {b"VP8 ", b"VP8L", b"ALPH", b"ANMF"}
# Width, height, bits, compression, colour space, samples, planes, predictor, palette, tile size, number format, tables.
TIFF_LAYOUT = (256, 257, 258, 259, 262, 277, 284, 317, 320, 322, 323, 339, 347)
TIFF_DATA = ((273, 279), (324, 325))  # the offsets and sizes of strips, and of tiles


def picture_digest(content: bytes) -> bytes:
    """The same for files that differ only in metadata, orientation included, if they are JPEG, PNG, WebP or TIFF.

    Any other file, and one whose structure is broken, is hashed whole.
    """
    try:
        parts = list(_picture_parts(content))
    except (ValueError, TypeError, OSError, struct.error, Image.DecompressionBombError):
        parts = []
    digest = hashlib.sha256()
    for part in parts or [content]:
        digest.update(part)
    return digest.digest()[:16]


def _picture_parts(content: bytes) -> Iterator[bytes]:
    if content.startswith(b"\xff\xd8"):
        yield from _jpeg_parts(content)
    elif content.startswith(b"\x89PNG\r\n\x1a\n"):
        yield from _png_parts(content)
    elif content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        yield from _webp_parts(content)
    elif content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        yield from _tiff_parts(content)


def _jpeg_parts(content: bytes) -> Iterator[bytes]:
    position = 2
    has_scan = False
    while marker := JPEG_MARKER.search(content, position):
        if has_scan:
            yield content[position : marker.start()]
        kind = marker[0][1]
        if kind == JPEG_END and has_scan:
            return
        (length,) = struct.unpack_from(">H", content, marker.end())
        position = marker.end() + length
        has_scan |= kind == 0xDA
        if kind not in JPEG_METADATA:
            yield content[marker.start() : position]
    raise ValueError("it has no end")


def _png_parts(content: bytes) -> Iterator[bytes]:
    position = 8
    while True:
        length, kind = struct.unpack_from(">I4s", content, position)
        if kind == b"IEND":
            return
        if kind in PNG_PICTURE:  # without its frame, since editors cut the data into chunks anew
            yield content[position + 8 : position + 8 + length]
        position += 12 + length


def _webp_parts(content: bytes) -> Iterator[bytes]:
    position = 12
    end = 8 + struct.unpack_from("<I", content, 4)[0]
    while position < end:
        kind, length = struct.unpack_from("<4sI", content, position)
        if kind in WEBP_PICTURE:
            yield content[position : position + 8 + length]
        position += 8 + length + length % 2


def _tiff_parts(content: bytes) -> Iterator[bytes]:
    with Image.open(io.BytesIO(content), formats=["TIFF"]) as image:
        assert isinstance(image, TiffImagePlugin.TiffImageFile)
        tags = image.tag_v2
        is_one_page = not image.is_animated
        layout = repr([content[:2], *map(tags.get, TIFF_LAYOUT)]).encode()
        spans = [zip(tags.get(starts, ()), tags.get(sizes, ()), strict=True) for starts, sizes in TIFF_DATA]
        pieces = [(start, size) for span in spans for start, size in span]
    if is_one_page and 0 < sum(size for _, size in pieces) <= len(content):
        yield layout
        yield from (content[start : start + size] for start, size in pieces)
