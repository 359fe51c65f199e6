import re
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from osal.conventions import UNLABELLED, Array
from osal.data.readers import Reader
from osal.data.readers.arrays import from_arrays, items_in
from osal.data.readers.named import from_names, name_of, typed
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.blocks import LARGEST_IN_MEMORY, blocks, joined
from osal.utils.files import cache_folder, read_text
from osal.utils.tables import LABEL_COLUMNS, SUFFIXES, read_table

DAMAGE = ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error
WANTED = re.compile(r"((train|test)_(images|embeddings|labels)|classes)\.npy")
PICKLED = "it holds Python objects, such as rows of unequal length, which only a pickle can store; save plain arrays"


class Npz(Reader):
    """An .npz file of images or embeddings, such as MedMNIST's.

    It holds `train_images` or `train_embeddings`, and optionally `train_labels`, the same for `test_`, and `classes`.
    """

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(".npz") and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        with naming(source, *DAMAGE), zipfile.ZipFile(source) as archive:
            return from_arrays({Path(each.filename).stem: _member(archive, each) for each in archive.infolist()})


class Npy(Reader):
    """An .npy file of embeddings or images, with a label for each row in a file beside it.

    For NAME.npy that is NAME_labels or labels, as .txt (one on each line), .npy, or .csv (`label`, and optionally `id`
    and `split`). X_embeddings.npy also finds X_labels.
    """

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(".npy") and Path(source).is_file()

    def read_all(self, source: str) -> Samples:
        return self._read(Path(source), needs_labels=False)[0]

    def read(self, source: str) -> Dataset:
        return from_names(*self._read(Path(source)))

    def _read(self, path: Path, *, needs_labels: bool = True) -> tuple[Samples, list[str], list[str]]:
        with naming(path, *DAMAGE):
            mapped = items_in(_mapped(path), "the array")
        items = joined((mapped[block] for block in blocks(len(mapped))), len(mapped))  # the file may change later
        samples, blanks = Samples.from_rows(items, np.full(len(items), UNLABELLED)), [""] * len(items)
        stems = f"{path.stem}_labels", re.sub("embeddings|features|images", "labels", path.stem), "labels"
        beside = (path.with_name(stem + suffix) for stem in stems for suffix in (*SUFFIXES, ".txt", ".npy"))
        if not (file := next((each for each in beside if each != path and each.is_file()), None)):
            return samples, blanks, blanks
        with naming(file, *DAMAGE):
            names, ids, splits = _labels(file)
            if len(names) != len(items) and file.stem == "labels" and not needs_labels:  # they are another array's
                return samples, blanks, blanks
            if len(names) != len(items):
                raise OsalError(f"it has {len(names):,} labels, and {path.name} has {len(items):,} rows")
            if any(ids) and len(set(ids) - {""}) < len(ids):
                raise OsalError("each row needs an id of its own")
            named = Samples(np.array(ids, object), items, samples.labels) if any(ids) else samples
            return named, typed(names), splits or blanks


def _labels(file: Path) -> tuple[list[str], list[str], list[str]]:
    """The classes' names, and the ids and splits if there are any."""
    if file.suffix == ".txt":
        return [line.strip() for line in read_text(file).split("\n") if line.strip()], [], []
    if file.suffix == ".npy":
        return [name_of(label) for label in _mapped(file).ravel().tolist()], [], []
    table = read_table(file, LABEL_COLUMNS)
    return table.column(LABEL_COLUMNS), table.column(["id"]), table.column(["split"])


def _mapped(path: str | Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, "c"))
    except ValueError as error:
        raise OsalError(PICKLED) if "Python objects" in str(error) else error from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    if not WANTED.fullmatch(member.filename):
        return np.empty(0)
    if member.file_size <= LARGEST_IN_MEMORY:
        with archive.open(member) as file, naming(member.filename, ValueError):
            return np.lib.format.read_array(file)
    # NumPy cannot map an array inside an archive. The map outlives the file's name.
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch"), ignore_cleanup_errors=True) as folder:
        return _mapped(archive.extract(member, folder))
