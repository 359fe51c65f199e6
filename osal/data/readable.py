"""Leaving out the images that cannot be decoded. A file is tried once, and then remembered by its digest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch
from PIL import PngImagePlugin

from osal.conventions import Array
from osal.data.digests import digest_of, digests_of
from osal.data.images import Item, Packed, open_file, open_image
from osal.data.pixel_limit import require_within_limit
from osal.data.samples import Samples
from osal.errors import OsalError, Unreadable
from osal.storage.cache import Cache
from osal.utils.blocks import blocks
from osal.utils.progress import track


def sift(samples: Samples) -> tuple[Samples, dict[str, str]]:
    """The readable images, and the problem with each other one by its id. It is an error if none can be read."""
    if samples.items.dtype != object:  # pixels or embeddings
        return samples, {}
    digests = list(digests_of(samples.items, _digest_if_any))
    cache = Cache("readable")
    readable = cache.get(digests)
    untried = np.flatnonzero([digest not in readable for digest in digests])
    problems: dict[int, str] = {}
    steps = track(blocks(len(untried), 256), "Checking images") if len(untried) else []
    for block in steps:
        rows = untried[block]
        problems |= {row: text for row, text in zip(rows, _problems(samples.items[rows]), strict=True) if text}
        # A failure is not remembered, since installing a decoder or mending permissions can end it.
        cache.put({digests[row]: b"" for row in rows if row not in problems and digests[row]})
    if problems and len(problems) == len(samples):
        raise OsalError(f"no image can be read; the first is {samples.items[0]}: {problems[0]}")
    kept = np.delete(np.arange(len(samples)), list(problems))
    return samples.hashed(digests).select(kept), {samples.ids[row]: text for row, text in problems.items()}


def _digest_if_any(item: Item) -> bytes:
    try:
        return digest_of(item)
    except Unreadable:
        return b""


def _problems(items: Array) -> list[str | None]:
    problems: list[str | None] = [None] * len(items)
    to_decode = [row for row, item in enumerate(items) if not _is_whole_png(item)]
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for row, problem in zip(to_decode, threads.map(_problem, items[to_decode]), strict=True):
            problems[row] = problem
    return problems


def _is_whole_png(item: Item) -> bool:
    """A PNG file carries checksums, which are far quicker to test than it is to decode."""
    if isinstance(item, Packed) or (isinstance(item, str) and item.lower().endswith(".png")):
        with suppress(Unreadable), open_file(item) as file:
            image = PngImagePlugin.PngImageFile(file)
            image.verify()
            require_within_limit(image.size)
            return True
    return False


def _problem(item: Item) -> str | None:
    try:
        open_image(item, 1)  # a JPEG is decoded at an eighth of its size
    except Unreadable as error:
        return error.reason
    return None
