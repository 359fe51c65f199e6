from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional

from osal.conventions import UNKNOWN, Array, Generator, generator
from osal.data.readers import NamedReader
from osal.data.samples import Dataset, Samples

SIZE = 20
CANVAS = 32
CHARACTERS = "ABCDEFGHJKLMNPQRSTUVWXYZabdefghkmnqrty2345678&%@#?"
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-BoldOblique"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic"),
)


class Glyphs(NamedReader):
    """Synthetic: 50 characters from matplotlib's fonts, distorted, among textures. The default; needs no download.

    The characters that are not chosen as known are the near unknowns, and the textures are the far ones.
    """

    def accepts(self, source: str) -> bool:
        return source == "glyphs"

    def read(self, source: str) -> Dataset:
        note = "synthetic data: glyphs drawn from matplotlib's fonts, among generated textures"
        return Dataset(_part("train", 360, 6000), _part("test", 60, 1000), list(CHARACTERS), note)


@cache
def _part(name: str, per_class: int, n_textures: int) -> Samples:
    rng = generator(0, "glyphs", name)
    glyphs, labels = draw_glyphs(CHARACTERS, FONTS, per_class, rng)
    images = np.concatenate([glyphs, draw_textures(n_textures, rng)])
    return Samples.from_rows(images, np.concatenate([labels, np.full(n_textures, UNKNOWN)]))


def draw_glyphs(characters: str, fonts: tuple[str, ...], each: int, rng: Generator) -> tuple[Array, Array]:
    """Distorted images of the characters in random fonts, and each one's position in `characters`."""
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    faces = [ImageFont.truetype(folder / f"{font}.ttf", 26) for font in fonts]
    clean = torch.from_numpy(np.array([[_render(character, face) for face in faces] for character in characters]))
    labels = np.repeat(np.arange(len(characters)), each)
    chosen = clean[labels, rng.integers(len(fonts), size=len(labels))][:, None] / 255
    warped = functional.grid_sample(chosen, _warp(len(labels), rng), align_corners=False)
    return photograph(warped, rng), labels


def draw_textures(count: int, rng: Generator) -> Array:
    """Blots and contour lines, with about as much ink as a glyph."""
    field = _smooth_noise(count, 1, 5, rng)
    blots = field - 0.6
    lines = 0.25 - field.abs()
    return photograph(torch.sigmoid(8 * torch.where(_uniform(rng, 0, 1, count, 1, 1, 1) < 0.5, blots, lines)), rng)


def _render(character: str, face: ImageFont.FreeTypeFont) -> Array:
    canvas = Image.new("L", (CANVAS, CANVAS))
    left, top, right, bottom = face.getbbox(character)
    ImageDraw.Draw(canvas).text(((CANVAS - left - right) / 2, (CANVAS - top - bottom) / 2), character, 255, face)
    return np.asarray(canvas)


def _warp(count: int, rng: Generator) -> Tensor:
    """Sampling grids that turn, shear, scale, move and bend."""
    angle = _uniform(rng, -0.5, 0.5, count)
    shear = _uniform(rng, -0.2, 0.2, count)
    scale = _uniform(rng, 0.8, 1.1, count)
    linear = torch.stack([angle.cos(), shear - angle.sin(), angle.sin(), angle.cos()], 1) * scale[:, None]
    affine = torch.cat([linear.view(-1, 2, 2), _uniform(rng, -0.12, 0.12, count, 2, 1)], 2)
    grid = functional.affine_grid(affine, [count, 1, SIZE, SIZE], align_corners=False)
    return grid + 0.08 * _smooth_noise(count, 2, 4, rng).permute(0, 2, 3, 1)


def photograph(ink: Tensor, rng: Generator) -> Array:
    """Uneven light, contrast and grain."""
    count = len(ink)
    lit = ink * _uniform(rng, 0.5, 0.9, count, 1, 1, 1) + 0.15 + 0.06 * _smooth_noise(count, 1, 3, rng)
    grainy = lit + _uniform(rng, -0.15, 0.15, *ink.shape)
    return (grainy[:, 0].clamp(0, 1) * 255).round().byte().numpy()


def _smooth_noise(count: int, channels: int, knots: int, rng: Generator) -> Tensor:
    coarse = torch.from_numpy(rng.standard_normal((count, channels, knots, knots), np.float32))
    return functional.interpolate(coarse, SIZE, mode="bicubic", align_corners=True)


def _uniform(rng: Generator, low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.from_numpy(rng.random(shape, np.float32))
