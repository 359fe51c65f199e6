"""From the name by which a file of answers knows an image to the project's id for it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property
from posixpath import basename, splitext
from typing import Literal
from urllib.parse import unquote, urlsplit

from osal.project.class_names import plain
from osal.project.exchange.entry import Entry

Parts = tuple[str, ...]
Index = dict[Hashable, list[str]]

ROOT = re.compile(r"\w+://[^/]*|\w:|\\\\[^\\]+")  # a URL's host or bucket, a drive, or a server on Windows
ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-z]+\.\w+", re.IGNORECASE)  # NAME_jpg.rf.HASH.jpg, for NAME.jpg


class Matcher:
    """The ids that an entry may mean, by the strictest reading that gives any."""

    def __init__(self, ids: Collection[str], folder_name: str) -> None:
        self._ids = set(ids)
        self._folder = plain(folder_name)

    def find(self, entry: Entry) -> list[str]:
        """None, one, or all that it could be. The list is not to be changed: a copy for each entry would be slow."""
        if entry.is_upload:
            return self._uploads.get(_as_uploaded(entry.image, "NFC"), [])
        # A leading apostrophe is what keeps a spreadsheet from reading a name as a formula.
        name = entry.image.strip().removeprefix("'")
        exact = [text for text in (entry.image, entry.image.strip(), name) if text in self._ids]
        if entry.is_id:
            return exact[:1] or self._by_id(entry, name)
        if exact:
            # Another tool's photos/a.jpg is a.jpg of the folder `photos` as much as it is the id photos/a.jpg.
            return exact[:1] + self._inside_folder(_parts(name))
        if name.lower().startswith(("http://", "https://")):
            name = urlsplit(name)._replace(query="", fragment="").geturl()
        return self._by_path(name) or self._by_path(unquote(name)) or self._by_stem(name) or self._by_roboflow(name)

    def _by_id(self, entry: Entry, name: str) -> list[str]:
        if same := self._wholes.get(_parts(name)):
            return same
        if entry.path and not splitext(name)[1]:  # the table's own number for the row, which is not 7.jpg
            return self.find(entry.at(entry.path))
        return self._by_stem(name)

    def _by_path(self, path: str) -> list[str]:
        """The ids that end in the path, or in which the path ends. Folders that differ rule an id out."""
        root = ROOT.match(path)
        parts = _parts(path)
        same = [] if root else self._wholes.get(parts, [])
        if certain := same + self._inside_folder(parts):
            return certain
        start = next((start for start in range(len(parts)) if parts[start:] in self._endings), None)
        if start is None:
            return []
        ending = parts[start:]
        is_whole_path = start <= (len(_parts(root[0])) if root else 0)
        if ending in self._wholes and len(ending) > 1:
            return self._wholes[ending]
        # A bare name under another root may have been copied there from any folder.
        return self._endings[ending] if is_whole_path or ending in self._wholes else []

    def _inside_folder(self, parts: Parts) -> list[str]:
        """The ids that follow the name of the project's folder in the path."""
        starts = [index + 1 for index, part in enumerate(parts) if part == self._folder]
        return [name for start in starts for name in self._wholes.get(parts[start:], ())]

    def _by_stem(self, name: str) -> list[str]:
        """Kaggle's tables leave out the extension and the folder."""
        return self._stems.get(_parts(name), [])

    def _by_roboflow(self, path: str) -> list[str]:
        exported = ROBOFLOW.fullmatch(basename(path))
        return self._slugs.get(_slug(exported[1]), []) if exported else []

    @cached_property
    def _wholes(self) -> Index:
        return self._index(lambda name: [_parts(name)])

    @cached_property
    def _endings(self) -> Index:
        return self._index(_endings_of)

    @cached_property
    def _stems(self) -> Index:
        """Only of ids that have an extension, so that the row `test/7` of an array is not taken for `7`."""
        return self._index(lambda name: _endings_of(splitext(name)[0]) if splitext(name)[1] else [])

    @cached_property
    def _uploads(self) -> Index:
        return self._index(lambda name: {_as_uploaded(basename(name), "NFC"), _as_uploaded(basename(name), "NFD")})

    @cached_property
    def _slugs(self) -> Index:
        return self._index(lambda name: {_slug(basename(name)), _slug(basename(name), re.ASCII)})

    def _index(self, keys_of: Callable[[str], Iterable[Hashable]]) -> Index:
        index: Index = defaultdict(list)
        for name in sorted(self._ids):
            for key in keys_of(name):
                index[key].append(name)
        return dict(index)


def _parts(path: str) -> Parts:
    return tuple(part for part in plain(path).replace("\\", "/").split("/") if part not in ("", "."))


def _endings_of(path: str) -> list[Parts]:
    parts = _parts(path)
    return [parts[start:] for start in range(len(parts))]


def _as_uploaded(name: str, form: Literal["NFC", "NFD"]) -> str:
    """The name as Django stores it for Label Studio. In the form NFD, as on a Mac, it loses its accents."""
    name = unicodedata.normalize(form, name)
    return plain(re.sub(r"[^\w.-]", "", name.strip().replace(" ", "_")))


def _slug(name: str, flags: int = 0) -> str:
    """The name's letters and digits, since Roboflow replaces the rest."""
    return "-".join(re.findall(r"[^\W_]+", plain(name), flags))
