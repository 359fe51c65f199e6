"""Reading YAML, and writing without leaving half a file."""

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import yaml
from filelock import FileLock, Timeout

from osal.errors import OsalError


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("OSAL_CACHE") or platformdirs.user_cache_dir("osal")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def numbered(stem: Path) -> Path:
    """The first of stem-1, stem-2, ... that does not exist."""
    return next(path for number in itertools.count(1) if not (path := Path(f"{stem}-{number}")).exists())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it is written whole."""
    scratch = path.with_name(f".partial-{path.name}")
    scratch.unlink(missing_ok=True)  # left by a kill
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise OsalError(f"another osal process is working in {folder}") from None
    with lock:
        yield


def require_empty(folder: Path) -> None:
    # A kill during creation leaves only hidden files.
    if folder.exists() and not (folder.is_dir() and all(child.name.startswith(".") for child in folder.iterdir())):
        raise OsalError(f"{folder} exists and is not an empty folder; choose another")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from running a file or class name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


class Located(str):
    """A YAML scalar that knows its line."""

    line: int


class _TextLoader(yaml.BaseLoader):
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
        content = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise OsalError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise OsalError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise OsalError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if not isinstance(content, dict | None):
        raise OsalError(f"{path} must hold `key: value` lines")
    return content or {}
