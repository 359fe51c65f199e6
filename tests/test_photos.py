"""Image files as cameras, scanners and editors leave them."""

import os
import struct
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from conftest import write_images
from PIL import Image, PngImagePlugin

import osal
from osal.data import readers
from osal.data.digests import digest_of
from osal.data.images import Resizing, open_image
from osal.data.pixel_limit import pixel_limit
from osal.errors import Unreadable

pillow_heif.register_heif_opener()  # to write such files

RAMP = np.linspace(0, 255, 64)
CLEAN = Image.fromarray(np.stack(np.broadcast_arrays(RAMP, RAMP[:48, None], 90), 2).round().astype(np.uint8))
GREY = CLEAN.convert("L")


def turned(path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif.tobytes(), **options)


def animated(path):
    CLEAN.save(path, save_all=True, append_images=[Image.new("RGB", CLEAN.size)], lossless=True)


def with_exif(*entries):
    """A turned image whose EXIF data has these further entries: a tag, a type, a count and four bytes."""
    entries = [(0x0112, 3, 1, b"\6\0\0\0"), *entries]
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)
    return lambda path: CLEAN.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def with_text(kind, after_pixels=False):
    def save(path):
        info = PngImagePlugin.PngInfo()
        header = b"note\0\0" if kind == b"zTXt" else b"note\0\1\0\0\0"
        info.add(kind, header + zlib.compress(b"a" * 3 * 10**6))
        turned(path, pnginfo=info)
        if after_pixels:
            content = path.read_bytes()
            start = content.index(kind) - 4
            end = start + 12 + int.from_bytes(content[start : start + 4])
            path.write_bytes(content[:start] + content[end:-12] + content[start:end] + content[-12:])

    return save


def grey_as(dtype, white):
    return Image.fromarray((np.asarray(GREY) / 255 * white).astype(dtype)).save


VARIANTS = {  # the way of saving, and the mean error that its compression may bring
    "turned.jpg": (turned, 2),
    "turned.png": (turned, 0),
    "turned.tif": (turned, 0),
    "turned.webp": (lambda path: turned(path, lossless=True), 0),
    "turned.heic": (turned, 3),
    "text for a resolution.jpg": (with_exif((0x011A, 2, 3, b"72")), 2),
    "text for a unit.jpg": (with_exif((0x0128, 2, 3, b"cm")), 2),
    "a float for a name.jpg": (with_exif((0x010F, 11, 1, b"")), 2),
    "text for a pointer.jpg": (with_exif((0x8825, 2, 2, b"N")), 2),
    "no exif at all.jpg": (lambda path: CLEAN.save(path, exif=b"Exif\0\0rubbish", dpi=(72, 72)), 2),
    "no exif at all.png": (lambda path: CLEAN.save(path, exif=b"rubbish"), 0),
    "large profile.png": (lambda path: turned(path, icc_profile=bytes(3 * 10**6)), 0),
    "large text.png": (with_text(b"zTXt"), 0),
    "large text at the end.png": (with_text(b"iTXt", after_pixels=True), 0),
    "progressive.jpeg": (lambda path: CLEAN.save(path, progressive=True), 2),
    "cmyk.jpg": (CLEAN.convert("CMYK").save, 2),
    "cmyk.tiff": (CLEAN.convert("CMYK").save, 0),
    "palette.png": (CLEAN.quantize().save, 4),
    "opaque.png": (CLEAN.convert("RGBA").save, 0),
    "animated.gif": (animated, 4),
    "animated.png": (animated, 0),
    "animated.webp": (animated, 0),
    "pages.tif": (animated, 0),
    "plain.avif": (CLEAN.save, 3),
    "plain.bmp": (CLEAN.save, 0),
    "UPPER.PNG": (CLEAN.save, 0),
    "really a png.jpg": (lambda path: CLEAN.save(path, "PNG"), 0),
    "café, 猫 (1).png": (CLEAN.save, 0),
    "grey.png": (GREY.save, 0),
    "grey with alpha.png": (GREY.convert("LA").save, 0),
    "grey 16.png": (grey_as("<u2", 65535), 0),
    "grey 16.tif": (grey_as(">u2", 65535), 0),
    "grey float.tif": (grey_as("f4", 1), 0),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_pixels(name, tmp_path):
    save, tolerance = VARIANTS[name]
    save(tmp_path / name)
    (item,), expected = readers.read_all(str(tmp_path)).items, GREY.convert("RGB") if "grey" in name else CLEAN
    assert np.abs(np.asarray(open_image(item), float) - expected).mean() <= tolerance


def test_what_is_transparent_is_white_and_any_size_will_do(tmp_path):
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "a.png")
    Image.new("P", (3000, 2), 0).save(tmp_path / "b.gif", transparency=0)
    assert (Resizing(16)(readers.read_all(str(tmp_path)).items) == 255).all()


def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same_pixels(tmp_path):
    CLEAN.resize((1600, 1200)).save(path := tmp_path / "large.jpg")
    assert open_image(str(path), 96).size == (200, 150)
    quick = Resizing(64)(np.array([str(path)], object))[0].permute(1, 2, 0).numpy()
    assert np.abs(quick - np.asarray(Image.open(path).resize((64, 64)), float)).mean() < 1


def test_heic_without_the_extra_says_what_to_install(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "phone.HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Unreadable, match=r"pip install .*\[heic\]"):
        open_image(str(tmp_path / "phone.HEIC"))


def test_litter_and_link_loops_add_no_image_and_shift_no_label(tmp_path):
    root = tmp_path / "data"
    write_images(root / "train", 2, 0, ["ant", "bee"])
    for folder in ("__MACOSX/ant", "train/__MACOSX", "train/.ipynb_checkpoints", "train/ant/.ipynb_checkpoints"):
        (root / folder).mkdir(parents=True)
        CLEAN.save(root / folder / "0.png")
    for name in (".DS_Store", "train/ant/._0.png", "train/bee/Thumbs.db"):
        (root / name).write_text("litter")
    for name, target in {"up": root, "above": tmp_path, "itself": root / "train/ant/itself"}.items():
        (root / "train/ant" / name).symlink_to(target)
    dataset = readers.read(str(root))
    assert (dataset.classes, dataset.train.labels.tolist()) == (["ant", "bee"], [0, 0, 1, 1])


def test_a_name_that_is_not_unicode_can_be_queried(tiny_timm, tmp_path):
    write_images(tmp_path / "data/train", 4, 0, ["ant", "bee"])
    write_images(tmp_path / "data/test", 2, 1, ["ant", "bee"])
    (tmp_path / "data/train/ant/0.png").rename(tmp_path / "data/train/ant" / os.fsdecode(b"caf\xe9.png"))
    osal.train(data=tmp_path / "data", encoder=tiny_timm, image_size=32, out=tmp_path / "run")
    assert r"caf\udce9.png,ant" in (tmp_path / "run/initial.csv").read_text()


def test_a_file_is_hashed_again_only_when_it_has_changed(tmp_path, monkeypatch):
    def digests():
        return readers.read_all(str(tmp_path)).digests

    monkeypatch.setattr("osal.data.digests.SETTLED", 0)
    CLEAN.save(path := tmp_path / "a.bmp")
    first, status = digests(), path.stat()
    with monkeypatch.context() as patched:
        patched.setattr("osal.data.digests.open_file", None)
        assert digests() == first
    time.sleep(0.02)
    GREY.convert("RGB").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # the same size and the same time
    assert digests() == [digest_of(str(path))] != first


HOST = """
import sys, warnings
import numpy, sklearn.metrics, timm, torch  # they add filters of their own
from PIL import Image, PngImagePlugin

def state():
    pillow = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY, "HEIF" in Image.OPEN
    seeds = torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()
    return pillow, Image._decompression_bomb_check, seeds, list(warnings.filters), torch.get_num_threads()

warnings.simplefilter("error", Image.DecompressionBombWarning)
before = state()
import osal
status = osal.init("project", "photos", "ant", encoder=sys.argv[1], image_size=32)
assert (status.images, status.unreadable) == (3, {}), status
from osal.data.images import open_image
assert open_image("vast.jpg", 64).size == (2000, 1563)
assert state() == before
"""


def test_the_program_that_uses_osal_keeps_its_own_limits_filters_and_seeds(tiny_timm, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("turned.heic", "turned.tif", "large profile.png"):
        VARIANTS[name][0](tmp_path / "photos" / name)
    Image.new("L", (16_000, 12_500)).save(tmp_path / "vast.jpg")
    subprocess.run([sys.executable, "-c", HOST, str(tiny_timm)], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.tif", "turned.webp"])
def test_pillow_s_limit_holds_for_other_threads_while_osal_decodes(name, tmp_path, monkeypatch):
    VARIANTS[name][0](tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pixel_limit(), ThreadPoolExecutor(1) as other:
        assert other.submit(open_image, str(tmp_path / name)).result().size == CLEAN.size
        with pytest.raises(Image.DecompressionBombError):
            other.submit(Image.open, tmp_path / name).result()
