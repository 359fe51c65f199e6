"""From files and arrays to the square RGB pixels that a network takes."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from osal.conventions import Array
from osal.data.samples import Samples
from osal.errors import Unreadable

SMALL = 64  # the longest side of a thumbnail data set, such as CIFAR or Tiny-ImageNet


def open_image(item: str | Array, at_least: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image, with white behind anything transparent.

    With `at_least`, a JPEG may be decoded at a lower resolution, down to that side, which is much quicker.
    """
    if not isinstance(item, str):
        return Image.fromarray(item).convert("RGB")
    try:
        with Image.open(item) as stored:
            stored.draft(None, (at_least, at_least) if at_least else None)
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable(item, error) from None
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail_size(samples: Samples) -> int:
    """The side of a thumbnail data set's images; 0 for larger ones."""
    sides = []
    for item in samples.items[:: max(1, len(samples) // 25)]:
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

    def __call__(self, samples: Samples) -> Tensor:
        """uint8 pixels, N x 3 x size x size."""
        pixels = np.empty((len(samples), self.size, self.size, 3), np.uint8)
        if samples.items.shape[1:3] == pixels.shape[1:3] and self.source_size in (0, self.size):
            pixels[:] = samples.items.reshape(*pixels.shape[:3], -1)
        else:
            for row, item in enumerate(samples.items):
                pixels[row] = np.asarray(self._resize(open_image(item)))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _resize(self, image: Image.Image) -> Image.Image:
        if self.source_size:
            image = ImageOps.fit(image, (self.source_size, self.source_size), Image.Resampling.BILINEAR)
        return image.resize((self.size, self.size), Image.Resampling[self.interpolation.upper()])
