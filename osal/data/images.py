"""From files and arrays to the square RGB pixels that a network takes."""

import io
import os
import stat
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from osal.conventions import Array
from osal.errors import Unreadable, first_line, needs_extra

SMALL = 64  # the longest side of a thumbnail data set, such as CIFAR or Tiny-ImageNet
MOST_PIXELS = 250 * 10**6  # phones take 200 megapixels, which Pillow would refuse
LARGEST_FILE = 10**9
HEIC = (".heic", ".heif")

Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow warns past this, and refuses past twice it
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


@dataclass(frozen=True, eq=False)
class Packed:
    """An image file inside another file."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


Item = str | Packed | Array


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
    except Image.DecompressionBombError:
        raise Unreadable(str(item), f"it has over {MOST_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        lacks_heic = Path(str(item)).suffix.lower() in HEIC and "HEIF" not in Image.OPEN
        reason = needs_extra("HEIC", "heic") if lacks_heic else "it is damaged, or in no image format"
        raise Unreadable(str(item), str(reason)) from None
    except Exception as error:  # decoders raise all kinds
        raise Unreadable(str(item), getattr(error, "strerror", None) or first_line(error)) from None


def open_image(item: Item, at_least: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image, with white behind anything transparent; the first frame, if there are several.

    With `at_least`, a JPEG may be decoded at a lower resolution, down to that side, which is much quicker.
    """
    if not isinstance(item, str | Packed):
        return Image.fromarray(item).convert("RGB")
    with open_file(item) as file:
        image = Image.open(file)
        image.draft(None, (at_least, at_least) if at_least else None)
        ImageOps.exif_transpose(image, in_place=True)
        return as_rgb(image)


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255
        image = Image.fromarray(as_bytes(np.asarray(image, np.float32) / 65535))
    elif image.mode == "F":
        image = Image.fromarray(as_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def as_bytes(pixels: Array) -> Array:
    """Values from 0 to 1, from 0 to 255, or of 16 bits, as uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    highest = pixels.max(initial=0)
    white = 1 if highest <= 1 else 65535 if highest > 255 and pixels.dtype == np.uint16 else 255
    if not (pixels.min(initial=0) >= 0 and highest <= white):
        raise ValueError("pixels must hold values from 0 to 255, or from 0 to 1, and not be normalised")
    scaled: Array = (pixels * (255 / white)).round().astype(np.uint8)
    return scaled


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

    Passing through the training images' size keeps resolution from revealing where an image came from.
    """

    size: int
    source_size: int = 0
    interpolation: str = "bicubic"

    def __call__(self, items: Array) -> Tensor:
        """uint8 pixels, N x 3 x size x size."""
        pixels = np.empty((len(items), self.size, self.size, 3), np.uint8)

        def fill(rows: Array) -> None:
            for row in rows:
                pixels[row] = np.asarray(self._resize(items[row]))

        if items.shape[1:3] == pixels.shape[1:3] and self.source_size in (0, self.size):
            pixels[:] = items.reshape(*pixels.shape[:3], -1)
        else:
            # Pillow lets go of the interpreter's lock to decode, which for a thumbnail is not worth a thread.
            count = 1 if 0 < self.source_size <= SMALL else torch.get_num_threads()
            with ThreadPoolExecutor(count) as threads:
                list(threads.map(fill, np.array_split(np.arange(len(items)), count)))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _resize(self, item: Item) -> Image.Image:
        # Half as large again, so that the filter, and not the JPEG's coarser scaling, takes the last step.
        image = open_image(item, (self.source_size or self.size) * 3 // 2)
        if self.source_size:
            image = ImageOps.fit(image, (self.source_size, self.source_size), Image.Resampling.BILINEAR)
        return image.resize((self.size, self.size), Image.Resampling[self.interpolation.upper()])
