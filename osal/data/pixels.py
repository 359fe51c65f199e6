"""From values of any range to 8 bits.

Cameras, scanners and microscopes store 8 to 16 bits in 16-bit values, which osal calls deep. Their bit depth says which
value is white. Where no depth is given, the lowest that holds the values at hand is used.
"""

import numpy as np
from PIL import Image

from osal.conventions import Array

BIT_DEPTHS = (8, 10, 12, 14, 16)
FULL_DEPTH = 16


def depth_for(brightest: int) -> int:
    """The lowest usual bit depth that holds this value."""
    return next((depth for depth in BIT_DEPTHS if brightest < 2**depth), FULL_DEPTH)


def from_deep(values: Array, bit_depth: int | None) -> Array:
    """Deep values as uint8. One that is too bright for the depth is refused, and never clipped."""
    brightest = int(values.max(initial=0))
    if values.min(initial=0) < 0 or brightest >= 2**FULL_DEPTH:
        raise ValueError(f"its pixels must hold values from 0 to {2**FULL_DEPTH - 1}")
    white = 2 ** (bit_depth or depth_for(brightest)) - 1
    if brightest > white:
        remedy = f"a run or project with bit_depth = {depth_for(brightest)} can take it"
        raise ValueError(f"it holds values up to {brightest}, and white is {white} at {bit_depth} bits; {remedy}")
    levels: Array = (np.arange(white + 1) * (255 / white)).round().astype(np.uint8)
    return levels[values]


def as_rgb(image: Image.Image, bit_depth: int | None = None) -> Image.Image:
    """An 8-bit RGB image, with white behind anything transparent."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255
        image = Image.fromarray(from_deep(np.asarray(image), bit_depth))
    elif image.mode == "F":
        image = Image.fromarray(as_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def as_bytes(pixels: Array) -> Array:
    """Values from 0 to 1, from 0 to 255, or of all 16 bits, as uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {pixels.dtype}")
    highest = pixels.max(initial=0)
    if highest > 255 and pixels.dtype == np.uint16:
        return from_deep(pixels, FULL_DEPTH)
    white = 1 if highest <= 1 else 255
    if not (pixels.min(initial=0) >= 0 and highest <= white):
        raise ValueError("pixels must hold values from 0 to 255, or from 0 to 1, and not be normalised")
    scaled: Array = (pixels * (255 / white)).round().astype(np.uint8)
    return scaled


def as_pixels(values: Array) -> Array:
    """Images as a reader hands them on: uint8, or uint16, which is scaled once the source's bit depth is known."""
    is_deep = values.dtype.kind == "u" and values.dtype.itemsize == 2
    return values.astype(np.uint16, copy=False) if is_deep else as_bytes(values)
