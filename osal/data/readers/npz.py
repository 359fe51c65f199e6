import re
import tempfile
import zipfile
import zlib
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from osal.conventions import UNLABELLED, Array
from osal.data.readers import Reader
from osal.data.readers.arrays import from_arrays, items_in
from osal.data.readers.named import class_key, from_names, name_of, typed
from osal.data.readers.scan import OUTPUT
from osal.data.readers.splits import TEST_WORDS, files_beside, is_train
from osal.data.readers.table import splits_in
from osal.data.samples import Dataset, Samples
from osal.data.summary import PassedOver
from osal.errors import OsalError, naming
from osal.utils.blocks import LARGEST_IN_MEMORY, blocks, joined
from osal.utils.files import cache_folder, read_lines
from osal.utils.outputs import is_output_table
from osal.utils.tables import LABEL_COLUMNS, SUFFIXES, read_table

DAMAGE = ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error
WANTED = re.compile(rf"((train|{'|'.join(TEST_WORDS)})_(images|embeddings|labels)|classes)\.npy")
PICKLED = "it holds Python objects, such as rows of unequal length, which only a pickle can store; save plain arrays"


class Npz(Reader):
    """An .npz file of images or embeddings, such as MedMNIST's.

    It holds `train_images` or `train_embeddings`, and optionally `train_labels`, `classes`, and the same for `test_`
    and `val_`.
    """

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(".npz") and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        with naming(source, *DAMAGE), zipfile.ZipFile(source) as archive:
            return from_arrays({Path(each.filename).stem: _member(archive, each) for each in archive.infolist()})


class Npy(Reader):
    """An .npy file of embeddings or images, with a label for each row in a file beside it.

    For NAME.npy that is NAME_labels or labels, as .txt (one on each line), .npy, or .csv (`label`, and optionally `id`
    and `split`). X_embeddings.npy also finds X_labels. If there are several such files, they must agree.
    """

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(".npy") and Path(source).is_file()

    def read_all(self, source: str) -> Samples:
        return _read(Path(source), needs_labels=False)[0]

    def read(self, source: str) -> Dataset:
        path = Path(source)
        samples, files, passed_over = _read(path, needs_labels=True)
        for other in files[1:]:
            if not files[0].agrees_with(other):
                raise OsalError(f"{files[0].path} and {other.path.name} disagree on {path.name}'s labels; remove one")
        names = files[0].names if files else [""] * len(samples)
        splits = next((file.splits for file in files if file.splits), None)
        beside = [file.name for file in files_beside(path)]
        if beside:
            passed_over["splits in other files"] = beside
        with naming(files[0].path if files else path):
            return replace(from_names(samples, names, splits), passed_over=passed_over)


@dataclass(frozen=True)
class LabelFile:
    """A file beside an array, with each row's class and perhaps its id and its split."""

    path: Path
    names: list[str]
    ids: list[str] | None = None
    splits: list[str] | None = None

    def agrees_with(self, other: "LabelFile") -> bool:
        """One file may number the classes that another names."""
        if self.splits and other.splits and list(map(is_train, self.splits)) != list(map(is_train, other.splits)):
            return False
        pairs = {
            (class_key(ours), class_key(theirs)) for ours, theirs in set(zip(self.names, other.names, strict=True))
        }
        changed = dict(pair for pair in pairs if pair[0] != pair[1])
        is_one_to_one = len(pairs) == len(dict(pairs)) == len({theirs for _, theirs in pairs})
        return is_one_to_one and all(ours.isdecimal() != theirs.isdecimal() for ours, theirs in changed.items())


def _read(path: Path, *, needs_labels: bool) -> tuple[Samples, list[LabelFile], PassedOver]:
    with naming(path, *DAMAGE):
        mapped = items_in(_mapped(path), "the array")
    items = joined((mapped[block] for block in blocks(len(mapped))), len(mapped))  # the file may change later
    samples = Samples.from_rows(items, np.full(len(items), UNLABELLED))
    files, outputs = _label_files(path, len(items), needs_labels=needs_labels)
    if files and files[0].ids:
        for other in files[1:]:
            if other.ids and other.ids != files[0].ids:
                raise OsalError(f"{files[0].path} and {other.path.name} disagree on {path.name}'s ids; remove one")
        samples = replace(samples, ids=np.array(files[0].ids, object))
    return samples, files, {OUTPUT: outputs} if outputs else {}


def _label_files(path: Path, count: int, *, needs_labels: bool) -> tuple[list[LabelFile], list[str]]:
    """The files that label an array's rows, the likeliest first, and the names of those that osal wrote."""
    stems = dict.fromkeys([f"{path.stem}_labels", re.sub("embeddings|features|images", "labels", path.stem), "labels"])
    beside = [path.with_name(stem + suffix) for stem in stems for suffix in (*SUFFIXES, ".txt", ".npy")]
    files: list[LabelFile] = []
    outputs = []
    for candidate in (each for each in beside if each != path and each.is_file()):
        # Once one file fits, another that does not is about something else.
        with suppress(OsalError) if files else nullcontext(), naming(candidate, *DAMAGE):
            file = _label_file(candidate, needs_splits=needs_labels)
            if file is None:
                outputs.append(candidate.name)
            elif len(file.names) == count:
                files.append(file)
            elif needs_labels or candidate.stem != "labels":
                raise OsalError(f"it has {len(file.names):,} labels, and {path.name} has {count:,} rows")
    return files, outputs


def _label_file(path: Path, *, needs_splits: bool) -> LabelFile | None:
    """The file's content, unless it holds osal's predictions or one of its batches."""
    if path.suffix == ".npy":
        return LabelFile(path, typed([name_of(label) for label in _mapped(path).ravel().tolist()]))
    if path.suffix == ".txt":
        lines = [line.strip() for line in read_lines(path).values()]
        is_output = lines and is_output_table(lines[0].split(","))
        return None if is_output else LabelFile(path, typed(lines))
    table = read_table(path, LABEL_COLUMNS)
    if is_output_table(table.header):
        return None
    ids = table.column(["id"])
    if any(ids) and len(set(ids) - {""}) < len(ids):
        raise OsalError("each row needs an id of its own")
    splits = splits_in(table) if needs_splits else None
    return LabelFile(path, typed(table.column(LABEL_COLUMNS)), ids if any(ids) else None, splits)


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
