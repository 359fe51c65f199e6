"""What may name a class, and when two texts name the same one."""

import difflib
import unicodedata
from collections.abc import Iterable

from osal.conventions import RESERVED_ANSWERS
from osal.errors import OsalError

LONGEST = 80


def plain(text: str) -> str:
    """Without what nobody means by a name: letter case, stray spaces, and the way an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def valid_classes(names: Iterable[str]) -> list[str]:
    """The names with their spaces tidied. One that is reserved, unprintable, too long or repeated is refused."""
    classes = [" ".join(name.split()) for name in names]
    if not classes:
        raise OsalError("a project needs at least one class")
    taken = set()
    for name in classes:
        if plain(name) in RESERVED_ANSWERS:
            raise OsalError(f"{name!r} is an answer, and cannot be a class name")
        if not 0 < len(name) <= LONGEST or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise OsalError(f"a class name must be 1 to {LONGEST} printable characters, not {name[:90]!r}")
        if plain(name) in taken:
            raise OsalError(f"there would be two classes named {name!r}")
        taken.add(plain(name))
    return classes


def looks_misspelt(text: str, names: Iterable[str]) -> bool:
    """Whether the text is one of the names with a slip: a letter too many, too few, wrong or out of order."""
    text = plain(text)
    plain_names = [plain(name) for name in names]
    if difflib.get_close_matches(text, plain_names, n=1, cutoff=0.8):
        return True
    # In a short word, one slip is too large a share for the ratio above.
    alike = [name for name in plain_names if len(name) == len(text) > 2]
    return any(sorted(name) == sorted(text) or sum(map(str.__ne__, name, text)) == 1 for name in alike)
