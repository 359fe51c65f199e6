"""What every reader of answers returns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from osal.errors import OsalError

# Label Studio's addresses for a file in its local storage, and for one that was uploaded to it.
LOCAL_FILE = re.compile(r"/local-files/?\?d=(.+)")
UPLOAD = re.compile(r"(?:\bupload/\d+/[0-9a-f]{8}-|/data/upload/(?:\d+/)?(?:[0-9a-f]{8}-)?)([^/?]+)(?:\?.*)?$")


@dataclass(frozen=True)
class Entry:
    """An answer as a file gives it.

    Attributes:
        where: Its place in the file, for messages.
        image: An id, or else the path by which another tool knows the image.
        answer: The class, as it is written there.
        is_id: Whether `image` is an id.
        round: The batch that asked for it, or 0.
        cells: The whole row, if the file is a plain table.
        is_upload: Whether `image` is the name of an upload, which has lost its folder and its punctuation.
        path: The path that a table gives beside an id, which may be a mere row number.
    """

    where: str
    image: str
    answer: str
    is_id: bool = True
    round: int = 0
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)
    is_upload: bool = False
    path: str = ""

    def at(self, address: str) -> "Entry":
        """The entry for the image that another tool knows by this path or URL."""
        entry = replace(self, image=address, is_id=False)
        if local := LOCAL_FILE.search(address):
            return replace(entry, image=unquote(local[1]))
        if upload := UPLOAD.search(address):
            return replace(entry, image=unquote(upload[1]), is_upload=True)
        return entry


def no_class(where: str, kinds: list[str], remedy: str = "") -> OsalError:
    """The error for an image that was annotated, but not with a class. A box's label is not the whole image's."""
    held = " and ".join(sorted(set(kinds)))
    return OsalError(f"{where} holds annotations of the kind {held}, and no class for the whole image{remedy}")
