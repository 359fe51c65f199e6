"""Images of 8 to 16 bits, stored as 16-bit values."""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

import osal
from osal import OsalError
from osal.config import layered
from osal.core.recipe import Recipe
from osal.data import readers
from osal.data.images import Resizing, open_image
from osal.data.samples import Samples
from osal.models.embedder import Description, Embedder
from osal.project.folder import ProjectFolder
from osal.simulation.keywords import as_text
from osal.simulation.plan import resolve

BRIGHT = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
DARK = BRIGHT // 20


def deep(pixels, bits):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


def png(path, values):
    """Pillow writes no deep colour."""
    colour_type = {2: 4, 3: 2, 4: 6}[values.shape[2]]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, colour_type, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def tiff(path, values, order="<", is_compressed=False):
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if is_compressed else strip
    tags = {256: 16, 257: 16, 258: 16, 259: 8 if is_compressed else 1, 262: 2, 273: 8, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    path.write_bytes(start + strip + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))


def opaque(values):
    return np.dstack([values, np.full(values.shape[:2], 65535)])


def grey(path, values):
    Image.fromarray(values[..., 0]).save(path)


FILES = {
    "grey.png": grey,
    "grey.tif": grey,
    "grey.pgm": grey,
    "grey big-endian.tif": lambda path, values: grey(path, values.astype(">u2")),
    "grey with alpha.png": lambda path, values: png(path, opaque(values[..., 0])),
    "colour.png": png,
    "colour with alpha.png": lambda path, values: png(path, opaque(values)),
    "colour.tif": tiff,
    "colour big-endian.tif": lambda path, values: tiff(path, values, ">"),
    "colour compressed.tif": lambda path, values: tiff(path, values, ">", is_compressed=True),
    "colour.ppm": lambda path, values: path.write_bytes(b"P6 16 16 65535\n" + values.astype(">u2").tobytes()),
}
OBJECTS = {
    "grey array": lambda images: np.stack(images)[..., 0],
    "colour array": np.stack,
    "colour big-endian array": lambda images: np.stack(images).astype(">u2"),
    "colour arrays for two splits": lambda images: {"train": images[0][None], "test": images[1][None]},
    "grey arrays one by one": lambda images: [{"image": image[..., 0]} for image in images],
    "colour arrays one by one": lambda images: [{"image": image} for image in images],
    "grey PIL images": lambda images: [Image.fromarray(image[..., 0]) for image in images],
}


def as_seen(name, pixels):
    return pixels[..., [0, 0, 0]] if "grey" in name else pixels


def set_up(data, **options):
    settings = layered(as_text({"data": data, "encoder": "convnet"} | options))
    samples = readers.read_all(settings.data)
    return Recipe.of(resolve(settings, samples[:1])), samples


def pixels_of(recipe, samples):
    return recipe.preprocessor.inputs(samples).permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", [*FILES, *OBJECTS])
def test_dark_and_bright_images_are_scaled_alike_by_their_source_s_depth(name, bits, tmp_path):
    images = [deep(DARK, bits), deep(BRIGHT, bits)]
    if name in FILES:
        for number, image in enumerate(images):
            FILES[name](tmp_path / f"{number} {name}", image)
    recipe, samples = set_up(tmp_path if name in FILES else OBJECTS[name](images))
    assert recipe.preprocessor.resizing.bit_depth == bits
    assert (pixels_of(recipe, samples) == as_seen(name, np.stack([DARK, BRIGHT]))).all()
    assert (np.asarray(open_image(samples.items[1])) == as_seen(name, BRIGHT)).all()


@pytest.mark.parametrize("name", FILES)
def test_16_bits_is_the_file_s_whole_range_and_a_lower_depth_never_clips(name, tmp_path):
    values = np.random.default_rng(1).integers(0, 4096, BRIGHT.shape, np.uint16)
    FILES[name](tmp_path / name, values)
    with Image.open(tmp_path / name) as image:
        expected = as_seen(name, (values / 257).round()) if image.mode.startswith("I") else image.convert("RGB")
    assert (np.asarray(open_image(str(tmp_path / name), bit_depth=16)) == np.asarray(expected)).all()
    with pytest.raises(OsalError, match=r"white is 1023 at 10 bits; .* bit_depth = 12"):
        open_image(str(tmp_path / name), bit_depth=10)


def test_a_file_that_states_its_white_keeps_it(tmp_path):
    (tmp_path / "dark.pgm").write_bytes(b"P5 16 16 4095\n" + deep(DARK, 12)[..., 0].astype(">u2").tobytes())
    assert (pixels_of(*set_up(tmp_path)) == as_seen("grey", DARK)).all()


def test_later_images_are_scaled_like_the_first():
    recipe, _ = set_up(deep(BRIGHT, 12)[None])
    dark = Samples.from_rows(deep(DARK, 12)[None], np.zeros(1))
    ordinary = Samples.from_rows(BRIGHT[None], np.zeros(1))
    assert (pixels_of(recipe, dark.followed_by(ordinary)) == [DARK, BRIGHT]).all()
    with pytest.raises(OsalError, match="white is 4095 at 12 bits"):
        pixels_of(recipe, Samples.from_rows(deep(BRIGHT, 14)[None], np.zeros(1)))


@pytest.mark.parametrize(("bits", "divisor"), [(8, 1), (12, 257)])
def test_a_stored_run_on_a_uint16_array_keeps_its_pixels_and_fingerprint(bits, divisor):
    values = deep(BRIGHT, bits)[None]
    recipe, samples = set_up(values, bit_depth=16)
    expected = Samples(samples.ids, (values / divisor).round().astype(np.uint8), samples.labels)
    assert (pixels_of(recipe, samples) == expected.items).all()
    assert samples.fingerprint() == expected.fingerprint()


def test_an_ordinary_source_has_16_bits_and_each_depth_has_a_cache_of_its_own(photos):
    def cache(bit_depth):
        description = Description("weights", "bicubic", [0.0], [1.0])
        return Embedder(None, description, Resizing(8, bit_depth=bit_depth), torch.device("cpu"), False).cache

    assert set_up(photos)[0].preprocessor.resizing.bit_depth == 16
    assert repr(Resizing(8)) == "Resizing(size=8, source_size=0, interpolation='bicubic')"
    assert len({cache(10), cache(12), cache(16)}) == 3


def test_a_project_keeps_its_depth_and_names_a_brighter_image(tiny_timm, tmp_path):
    (tmp_path / "scans").mkdir()
    grey(tmp_path / "scans/first.png", deep(BRIGHT, 12))
    (tmp_path / "scans/empty.png").touch()
    osal.init(tmp_path / "project", tmp_path / "scans", "ant", encoder=tiny_timm, image_size=32)
    grey(tmp_path / "scans/later.png", deep(BRIGHT, 14))
    assert "white is 4095" in osal.embed(tmp_path / "project").unreadable["later.png"]
    assert ProjectFolder(tmp_path / "project").settings.bit_depth == 12
