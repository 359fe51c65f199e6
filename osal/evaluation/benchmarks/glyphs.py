"""The glyphs' own benchmark: styles that the pool never shows."""

import numpy as np
import torch

from osal.conventions import UNKNOWN, Array, Generator, generator
from osal.data import readers
from osal.data.readers.glyphs import CHARACTERS, FONTS, SIZE, draw_glyphs, photograph
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.evaluation.benchmarks.base import Benchmark, Classes

OTHER_FONTS = ("cmr10", "cmss10", "cmtt10", "cmb10")
GREEK = "ΓΔΘΛΞΠΣΦΨΩδζθλξπσφψω"


def glyph_benchmark(classes: Classes) -> Benchmark:
    """The glyphs' test set, the same characters in other fonts, and three sets of unknowns."""
    if classes.data != list(CHARACTERS):
        raise OsalError("the glyphs benchmark fits only runs on the glyphs")
    rng = generator(0, "glyphs", "benchmark")
    test = readers.read("glyphs").test
    unknown = np.full(1000, UNKNOWN)
    assert test is not None
    sets = {
        "glyphs": test[test.labels >= 0],
        "fonts": Samples.from_rows(*draw_glyphs(CHARACTERS, OTHER_FONTS, 20, rng)),
        "greek": Samples.from_rows(draw_glyphs(GREEK, FONTS, 50, rng)[0], unknown),
        "stripes": Samples.from_rows(_stripes(1000, rng), unknown),
        "noise": Samples.from_rows(photograph(torch.from_numpy(rng.random((1000, 1, SIZE, SIZE))), rng), unknown),
    }
    return Benchmark(sets, "Synthetic.")


def _stripes(count: int, rng: Generator) -> Array:
    across, down, phase = rng.uniform(-1.2, 1.2, (3, count, 1, 1, 1))
    waves = np.sin(across * np.arange(SIZE) + down * np.arange(SIZE)[:, None] + 3 * phase)
    return photograph(torch.from_numpy(waves.clip(0)), rng)
