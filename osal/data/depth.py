"""Finding the one bit depth by which all deep images of a source are scaled."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch

from osal.conventions import Array
from osal.data import decoding
from osal.data.digests import stamp_of
from osal.data.images import Item, Packed, file_depth, open_file
from osal.data.pixels import FULL_DEPTH, depth_for
from osal.errors import Unreadable
from osal.storage.cache import Cache
from osal.utils.blocks import blocks
from osal.utils.progress import track

PROBED = 128  # the number of headers that are read to tell whether a source is deep
NEVER_DEEP = (".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".heic", ".heif", ".avif")
DEPTHS = Cache("depths")


def has_deep_images(items: Array) -> bool:
    """Only a sample of the files is opened, so that an ordinary source starts at once."""
    if items.dtype != object:
        return items.ndim > 2 and items.dtype == np.uint16
    rows = np.random.default_rng(0).choice(len(items), min(PROBED, len(items)), replace=False)
    return any(map(_is_deep, items[rows]))


def find_bit_depth(*parts: Array) -> int:
    """The lowest usual depth that holds every deep image among these items; 16 if there is none."""
    found = 0
    for depth in (depth for items in parts for depth in _depths(items)):
        found = max(found, depth)
        if found == FULL_DEPTH:
            break
    return found or FULL_DEPTH


def _is_deep(item: Item) -> bool:
    if not isinstance(item, str | Packed):
        return bool(np.asarray(item).dtype == np.uint16)
    if str(item).lower().endswith(NEVER_DEEP):
        return False
    with suppress(Unreadable), open_file(item) as file:
        return decoding.read(file, decoding.is_deep)
    return False


def _depths(items: Array) -> Iterator[int]:
    """The depth of each image, or 0. A file is decoded only if it has changed since it was last measured."""
    if items.dtype != object:
        yield _depth(items) if items.ndim > 2 else 0
        return
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for block in track(blocks(len(items), 64), "Finding the bit depth"):
            stamps = [stamp_of(item) if isinstance(item, str) else b"" for item in items[block]]
            known = DEPTHS.get(stamps)
            yield from map(int, known.values())
            rows = [row for row, stamp in enumerate(stamps) if stamp not in known]
            depths = list(threads.map(_depth, items[block][rows]))
            # 0 is not kept, since an unreadable file may become readable.
            new = {stamps[row]: b"%d" % depth for row, depth in zip(rows, depths, strict=True) if stamps[row] and depth}
            if new:
                DEPTHS.put(new)
            yield from depths


def _depth(item: Item) -> int:
    if not _is_deep(item):
        return 0
    if not isinstance(item, str | Packed):
        return depth_for(np.asarray(item).max(initial=0))
    with suppress(Unreadable), open_file(item) as file:
        return decoding.read(file, file_depth)
    return 0
