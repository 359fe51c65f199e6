"""From files and arrays to the square RGB pixels that a network takes."""

import io
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import torch
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile
from torch import Tensor

from osal.conventions import Array
from osal.data import decoding
from osal.data.pixels import FULL_DEPTH, depth_for, from_deep
from osal.data.pixels import as_bytes as as_bytes
from osal.data.pixels import as_rgb as as_rgb
from osal.errors import Unreadable, first_line

SMALL = 64  # the longest side of a thumbnail data set, such as CIFAR or Tiny-ImageNet
LARGEST_FILE = 10**9
HEIC = (".heic", ".heif")


@dataclass(frozen=True, eq=False)
class Packed:
    """An image file inside another file."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


class Deferred(ABC):
    """An image in the caller's hands, whose pixels are made each time that NumPy asks for them."""

    @abstractmethod
    def pixels(self) -> Array:
        """Make the image's array anew."""

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Array:
        return self.pixels()


Item = str | Packed | Deferred | Array


@contextmanager
def open_file(item: str | Packed) -> Iterator[io.BytesIO | io.BufferedReader]:
    """An image's file. Whatever goes wrong while it is open makes the image unreadable."""
    try:
        if isinstance(item, str):
            status = os.stat(item)  # noqa: PTH116 (several times faster than Path on long lists)
            if not stat.S_ISREG(status.st_mode):  # a pipe would never end
                raise ValueError("it is not a file")
            if not 0 < status.st_size <= LARGEST_FILE:
                raise ValueError(f"it is over {LARGEST_FILE // 10**9} GB" if status.st_size else "it is empty")
        with open(item, "rb") if isinstance(item, str) else io.BytesIO(item.content) as file:  # noqa: PTH123
            yield file
    except Exception as error:  # decoders raise all kinds
        raise Unreadable(str(item), getattr(error, "strerror", None) or first_line(error)) from None


def open_image(item: Item, at_least: int | None = None, bit_depth: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image, with white behind anything transparent; the first frame, if there are several.

    With `at_least`, a JPEG may be decoded at a lower resolution, down to that side, which is much quicker. A deep image
    is scaled by `bit_depth`, or else by its own depth.
    """
    if not isinstance(item, str | Packed):
        values = np.asarray(item)
        try:
            pixels = from_deep(values, bit_depth) if values.dtype == np.uint16 else values
        except ValueError as error:
            raise Unreadable(str(item), str(error)) from None
        return Image.fromarray(pixels).convert("RGB")
    with open_file(item) as file:
        return decoding.read(file, lambda image: _decoded(image, file, at_least, bit_depth))


def _decoded(header: ImageFile, file: IO[bytes], at_least: int | None, bit_depth: int | None) -> Image.Image:
    is_deep = decoding.is_deep(header)
    header.draft(None, (at_least, at_least) if at_least else None)
    image = decoding.upright(header)
    if not is_deep:
        return as_rgb(image, FULL_DEPTH)
    if image.mode.startswith("I"):
        return as_rgb(image, bit_depth)
    bit_depth = bit_depth or file_depth(image)
    if bit_depth == FULL_DEPTH and header.format != "PPM":  # Pillow's own result, which for PPM is rounded
        return as_rgb(image)
    pixels = np.array(image)
    values = pixels[..., :3].astype(np.uint16) * 256 + decoding.read(file, decoding.low_bytes)
    pixels[..., :3] = from_deep(values, bit_depth)
    return as_rgb(Image.fromarray(pixels))


def file_depth(image: Image.Image) -> int:
    """The bit depth that a deep file has on its own."""
    values = np.asarray(image)
    if image.mode.startswith("I"):
        return depth_for(values.max())
    return depth_for(256 * int(values[..., :3].max()))  # these are the upper halves of the values


def thumbnail_size(items: Array) -> int:
    """The side of a thumbnail data set's images; 0 for larger ones."""
    sides = []
    for item in items[:: max(1, len(items) // 25)]:
        with suppress(Unreadable):
            sides.append(max(open_image(item, SMALL + 1).size))
    side = int(np.median(sides or [0]))
    return side if side <= SMALL else 0


@dataclass(frozen=True)
class Resizing:
    """Bring the whole frame to `size`, by way of a central square of `source_size` if that is set.

    Passing through the training images' size keeps resolution from revealing where an image came from. Deep
    images are scaled by `bit_depth`.
    """

    size: int
    source_size: int = 0
    interpolation: str = "bicubic"
    bit_depth: int = field(default=FULL_DEPTH, repr=False)  # the repr names a cache of embeddings

    def __call__(self, items: Array) -> Tensor:
        """uint8 pixels, N x 3 x size x size."""
        pixels = np.empty((len(items), self.size, self.size, 3), np.uint8)

        def fill(rows: Array) -> None:
            for row in rows:
                pixels[row] = np.asarray(self._resize(items[row]))

        if items.dtype == np.uint8 and items.shape[1:3] == pixels.shape[1:3] and self.source_size in (0, self.size):
            pixels[:] = items.reshape(*pixels.shape[:3], -1)
        else:
            # Pillow lets go of the interpreter's lock to decode, which for a thumbnail is not worth a thread.
            count = 1 if 0 < self.source_size <= SMALL else torch.get_num_threads()
            with ThreadPoolExecutor(count) as threads:
                list(threads.map(fill, np.array_split(np.arange(len(items)), count)))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _resize(self, item: Item) -> Image.Image:
        # Half as large again, so that the filter, and not the JPEG's coarser scaling, takes the last step.
        image = open_image(item, (self.source_size or self.size) * 3 // 2, self.bit_depth)
        if self.source_size:
            image = ImageOps.fit(image, (self.source_size, self.source_size), Image.Resampling.BILINEAR)
        return image.resize((self.size, self.size), Image.Resampling[self.interpolation.upper()])
