"""Reading text and YAML, and writing without leaving half a file."""

import io
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import yaml
from bs4 import UnicodeDammit
from filelock import FileLock, Timeout

from osal.errors import OsalError

LARGEST_TEXT = 10**9
LARGEST_YAML = 10**6


def cache_folder(name: str) -> Path:
    """The folder of this name in `OSAL_CACHE`, or else in the user's cache. It is made if it is missing."""
    folder = Path(os.environ.get("OSAL_CACHE") or platformdirs.user_cache_dir("osal")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def numbered(stem: Path) -> Path:
    """The first of stem-1, stem-2, ... that does not exist."""
    paths = (Path(f"{stem}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is written whole."""
    scratch = path.with_name(f".partial-{path.name}")
    scratch.unlink(missing_ok=True)  # left by a kill
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        scratch.replace(path)
    except OSError as error:
        raise OsalError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other osal processes out of the folder during the body. It is an error if one is in it."""
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise OsalError(f"another osal process is working in {folder}") from None
    with lock:
        yield


def require_empty(folder: Path) -> None:
    """Refuse a path that exists, unless it is a folder with nothing but hidden files."""
    # A kill during creation leaves only hidden files.
    if folder.exists() and not (folder.is_dir() and all(child.name.startswith(".") for child in folder.iterdir())):
        raise OsalError(f"{folder} exists and is not an empty folder; choose another")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, so that the file is replaced whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def require_within(size: int, largest: int, name: object) -> None:
    """Refuse the file `name` if its size is over `largest`, both in bytes."""
    if size > largest:
        raise OsalError(f"{name} is over the limit of {largest // 10**6:,} MB for such a file")


def read_bytes(path: Path, largest: int = LARGEST_TEXT) -> bytes:
    """A file's content. One that is too large or cannot be read is an `OsalError`."""
    try:
        require_within(path.stat().st_size, largest, path)
        return path.read_bytes()
    except OSError as error:
        raise OsalError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """By its byte-order mark, or else as UTF-8, or else as Windows-1252; with any system's line ends made plain."""
    content = read_bytes(path)
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup if content else ""
    return io.StringIO(decoded, newline=None).read()


def read_lines(path: Path) -> dict[int, str]:
    """The lines that are not blank, by their numbers from 1."""
    return {number: line for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}


class Located(str):
    """A YAML scalar that knows its line."""

    line: int


class _TextLoader(yaml.BaseLoader):
    """Reads YAML's scalars as text with their lines, and refuses a repeated key."""

    values = 0

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        """An alias counts each time, since a few lines of them can stand for a billion values."""
        self.values += 1
        if self.values > LARGEST_YAML // 2:
            raise yaml.MarkedYAMLError(problem="its aliases stand for too many values", problem_mark=node.start_mark)
        self.constructed_objects.clear()
        return super().construct_object(node, deep)

    def construct_scalar(self, node: Any) -> Located:
        text = Located(super().construct_scalar(node))
        text.line = node.start_mark.line + 1
        return text

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        first_lines = {key: getattr(key, "line", 0) for key in mapping}
        for key, _ in node.value:
            if first_lines[key.value] != key.start_mark.line + 1:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
        # Read as text, an empty value would be the name "".
        return {key: value for key, value in mapping.items() if value not in ("", "~", "null")}


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping with its scalars left as text, so that a class named `no` or `007` stays itself."""
    try:
        content = yaml.load(read_bytes(path, LARGEST_YAML), _TextLoader)
    except RecursionError:
        raise OsalError(f"{path} is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise OsalError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise OsalError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(content, dict | None):
        raise OsalError(f"{path} must hold `key: value` lines")
    return content or {}
