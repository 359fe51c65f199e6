"""osal's own limit on an image's size, which takes the place of Pillow's only in a thread where osal is decoding.

Pillow's limit is too low for the 200 megapixels that phones take. It is one setting for the whole process, so changing
it, even for a moment, would change it for the other threads of the program that uses osal.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image

from osal.errors import OsalError

MOST_PIXELS = 250 * 10**6

_pillow_check = Image._decompression_bomb_check  # what every decoder calls
_decoding_threads: list[int] = []
_lock = threading.Lock()


@contextmanager
def pixel_limit() -> Iterator[None]:
    """Apply osal's limit in this thread. Pillow is as it was once the last such thread is done."""
    with _lock:
        _decoding_threads.append(threading.get_ident())
        Image._decompression_bomb_check = _check
    try:
        yield
    finally:
        with _lock:
            _decoding_threads.remove(threading.get_ident())
            if not _decoding_threads:
                Image._decompression_bomb_check = _pillow_check


def require_within_limit(size: tuple[int, int]) -> None:
    """Refuse an image whose width and height make too many pixels. The caller names the image."""
    if size[0] * size[1] > MOST_PIXELS:
        raise OsalError(f"it has over {MOST_PIXELS // 10**6} megapixels")


def _check(size: tuple[int, int], **options: Any) -> None:
    if threading.get_ident() in _decoding_threads:
        require_within_limit(size)
    else:
        _pillow_check(size, **options)
