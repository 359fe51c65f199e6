"""Finding the images below a folder, without those that a system or osal itself put there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from osal.data.images import HEIC
from osal.data.summary import PassedOver
from osal.utils.outputs import is_output_folder

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *HEIC,  # also without the extra: a phone's photos must not go missing unnoticed
)
VIDEO_SUFFIXES = (".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv")
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".mrw", ".nef", ".nrw", ".orf"),
    *(".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
OTHER_IMAGE_SUFFIXES = (".dcm", ".exr", ".j2k", ".jp2", ".jxl", ".psd", ".svg", ".tga")

IMAGE = "images"
PARQUET = "Parquet files"
SYSTEM = "system folders"
OUTPUT = "osal's own output"
KIND_OF_SUFFIX = {
    **dict.fromkeys(IMAGE_SUFFIXES, IMAGE),
    **dict.fromkeys(VIDEO_SUFFIXES, "videos"),
    **dict.fromkeys(RAW_SUFFIXES, "RAW files"),
    **dict.fromkeys(OTHER_IMAGE_SUFFIXES, "images in other formats"),
    ".parquet": PARQUET,
}

# Thumbnails, snapshots and deleted files, in lower case. Folders such as .@__thumb and .Trashes are hidden anyway.
SYSTEM_FOLDERS = {
    *("@eadir", "#recycle", "#snapshot", "@sharebin", "@tmp"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
    *("$recycle.bin", "recycler", "system volume information", "found.000"),  # Windows
    *("network trash folder", "temporary items", "lost+found", "lost.dir", "~snapshot"),
}


@dataclass(frozen=True)
class Scan:
    """Paths start from the folder that was scanned, and are in order."""

    images: list[str]
    passed_over: PassedOver


def scan(folder: Path) -> Scan:
    """The images below a folder, and what else is worth a mention."""
    found: dict[str, list[str]] = {}
    for kind, name in walk(folder):
        found.setdefault(kind, []).append(name)
    images = found.pop(IMAGE, [])
    return Scan(images, found)


def walk(folder: Path, prefix: str = "", above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, str]]:
    """The kind and the path of all that is worth a mention. Links are followed, but not in circles."""
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        return
    children = {child.name: child for child in os.scandir(folder)}
    if above and is_output_folder(children.keys()):
        yield OUTPUT, prefix
        return
    for name in sorted(children):
        if name.startswith((".", "__MACOSX")):
            continue
        if not _is_folder(children[name]):
            kind = KIND_OF_SUFFIX.get(name[name.rfind(".") :].lower())
            if kind:
                yield kind, prefix + name
        elif name.lower() in SYSTEM_FOLDERS or name.lower().endswith(".lrdata"):
            yield SYSTEM, f"{prefix}{name}/"
        else:
            yield from walk(folder / name, f"{prefix}{name}/", above | {real})


def _is_folder(child: os.DirEntry[str]) -> bool:
    return Path(child).is_dir() if child.is_symlink() else child.is_dir()  # the latter raises for a link to itself
