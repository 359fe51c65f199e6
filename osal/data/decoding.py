"""Pillow's decoders, without their faults with metadata and with the lower half of 16-bit colours."""

import io
import re
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from osal.conventions import Array
from osal.data.pixel_limit import pixel_limit, require_within_limit
from osal.errors import OsalError, needs_extra

T = TypeVar("T")

HEIF_START = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|(mif1|msf1)(?!.*avif))", re.DOTALL)
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_METADATA = (b"iCCP", b"tEXt", b"zTXt", b"iTXt")
DEEP_COLOUR = re.compile(r"(RGB[AaX]?|LA|R);16[BLN]")  # Pillow's names for the ways in which a file may store it
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@pixel_limit()
def read(file: IO[bytes], work: Callable[[ImageFile], T]) -> T:
    """The result of some work on the file's image, of which only the header has been read when the work starts."""
    try:
        return work(_opened(file))
    except ValueError:
        file.seek(0)
        if file.read(len(PNG_SIGNATURE)) != PNG_SIGNATURE:
            raise
        return work(_opened(_without_large_metadata(file)))


def upright(image: Image.Image) -> Image.Image:
    """The image, decoded and turned as its EXIF data says. Metadata that cannot be read turns nothing."""
    image.load()
    turn = None
    with suppress(Exception):  # the parser raises all kinds
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is None:
        return image
    turned = image.transpose(turn)
    # Without the orientation, so that nothing turns it again.
    turned.info = {key: image.info[key] for key in ("transparency", "icc_profile") if key in image.info}
    return turned


def is_deep(image: ImageFile) -> bool:
    """Whether a file that is not yet decoded has 16 bits for each value, and leaves it open how many are in use."""
    if image.format == "PPM" and image.tile[0].codec_name != "raw":  # Pillow scales it by the white in its header
        return False
    return image.mode.startswith("I") or any(DEEP_COLOUR.fullmatch(_layout(tile.args)) for tile in image.tile)


def low_bytes(image: ImageFile) -> Array:
    """The lower half of each value in a deep colour file, H x W x 3 and upright. Pillow keeps only the upper half."""
    tags = getattr(image, "tag_v2", {})
    if image.tile[0].codec_name == "libtiff" and tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
        raise OsalError("its 16-bit colours lie in separate compressed planes; save it uncompressed, or as PNG")
    is_grey_with_alpha = _layout(image.tile[0].args) == "LA;16B"
    image.tile = [tile._replace(args=_with_bytes_swapped(tile.args)) for tile in image.tile]
    channels = [1, 1, 1] if is_grey_with_alpha else [0, 1, 2]
    return np.asarray(upright(image))[..., channels]


def _layout(arguments: Any) -> str:
    """What Pillow calls the raw mode, from a decoder's arguments."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _with_bytes_swapped(arguments: Any) -> Any:
    bands, _, order = _layout(arguments).partition(";16")
    is_little_endian = order == "L" or (order == "N" and sys.byteorder == "little")
    swapped = bands.upper() + (";16B" if is_little_endian else ";16L")
    if bands == "LA":  # Pillow knows it in one order only, so its four bytes are read as four channels
        swapped = "RGBA"
    return (swapped, *arguments[1:]) if isinstance(arguments, tuple) else swapped


def _opened(file: IO[bytes]) -> ImageFile:
    file.seek(0)
    if HEIF_START.match(file.read(32)):
        return _opened_heif(file)
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        raise OsalError("it is damaged, or in no image format") from None
    if image.format == "PPM" and image.tile[0].codec_name == "ppm" and image.tile[0].args == ("RGB", 65535):
        image.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]  # as other deep colour files are read
    return image


def _opened_heif(file: IO[bytes]) -> ImageFile:
    """The decoder is not registered with Pillow, which would change what the program around osal can open."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise needs_extra("HEIC", "heic") from None
    file.seek(0)
    image: ImageFile = HeifImageFile(file)
    require_within_limit(image.size)
    return image


def _without_large_metadata(png: IO[bytes]) -> IO[bytes]:
    """The PNG file without the profile or text that Pillow refuses to unpack. Neither changes a pixel."""
    kept = [PNG_SIGNATURE]
    parser = PngImagePlugin.PngStream(png)
    while True:
        header = png.read(8)
        if len(header) < 8:
            break
        length, kind = struct.unpack(">I4s", header)
        start = png.tell()
        with suppress(ValueError):
            if kind in PNG_METADATA:
                parser.call(kind, start, length)
            png.seek(start)
            kept.append(header + png.read(length + 4))  # with its checksum
        png.seek(start + length + 4)
    return io.BytesIO(b"".join(kept))
