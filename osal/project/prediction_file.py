"""The file that `osal predict` writes. It takes the place of an unedited earlier prediction, and of nothing else."""

import filecmp
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from osal.errors import OsalError
from osal.storage.cache import Cache
from osal.utils.files import replacing
from osal.utils.tables import write_csv

WRITTEN = Cache("predictions")  # the hashes of the files that were written


def require_place(path: Path, columns: Sequence[str]) -> None:
    """Refuse before any work what `write_predictions` is sure to refuse after it."""
    if path.suffix.lower() != ".csv" or not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise OsalError(f"cannot write {path}: expected a .csv file in a folder that exists")
    if not _is_free(path):
        with path.open("rb") as file:
            header = ",".join(columns).encode()
            if file.read(len(header)) != header:
                raise _taken(path)


def write_predictions(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write the rows, and remember the file's hash so that a later prediction may replace it."""
    with replacing(path) as scratch:
        write_csv(scratch, columns, rows)
        # The same content again loses nothing, also if the cache has forgotten the file.
        if not _is_free(path) and not filecmp.cmp(path, scratch, shallow=False):
            raise _taken(path)
        WRITTEN.put({_hash(scratch): b""})


def _is_free(path: Path) -> bool:
    return not path.exists() or not path.stat().st_size or bool(WRITTEN.get([_hash(path)]))


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _taken(path: Path) -> OsalError:
    return OsalError(f"{path} exists and may hold answers, as it is no unedited prediction; choose another --out")
