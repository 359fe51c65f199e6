"""Exported copies of images, each under a name of its own on any file system."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from osal.data.images import Item, open_image
from osal.project.class_names import plain


def folder_name(label: str) -> str:
    """What a file system would refuse, hide or follow is written as in a URL."""
    return re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda found: quote(found[0], safe="").replace(".", "%2E"), label)


def file_name(image_id: str, item: Item) -> str:
    """A path for an image's copy that stays inside its folder, and is not hidden."""
    parts = [part for part in re.split(r"[/\\]", image_id) if part not in ("", ".", "..")]
    path = "/".join(re.sub(r'[:*?"<>|]|^\.|[. ]$', "_", part) for part in parts) or "image"
    return path if isinstance(item, str) else f"{path}.png"


def distinct(paths: Iterable[str]) -> list[str]:
    """The paths, with a number added to each that would take an earlier one's place, or a folder's."""
    wanted = list(paths)
    folders = {plain(path[: slash.start()]) for path in wanted for slash in re.finditer("/", path)}
    reserved = folders | set(map(plain, wanted))
    last_number: dict[str, int] = {}
    names = []
    for path in wanted:
        key = plain(path)
        name = path
        if key in last_number or key in folders:
            suffix = PurePosixPath(path).suffix
            while plain(name) in reserved:
                last_number[key] = last_number.get(key, 1) + 1
                name = f"{path.removesuffix(suffix)} ({last_number[key]}){suffix}"
            reserved.add(plain(name))
        last_number.setdefault(key, 1)
        names.append(name)
    return names


def write_copy(item: Item, path: Path) -> None:
    """A copy, never a link, through which an edit would reach the original."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(item, str):
        shutil.copyfile(item, path)
    else:
        open_image(item).save(path, "PNG")
