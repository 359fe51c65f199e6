import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.data.readers import Reader
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, first_line


class Npz(Reader):
    """An .npz file of images or embeddings.

    It holds `train_images` or `train_embeddings`, and optionally `train_labels`, the same for `test_`, and `classes`.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).suffix.lower() == ".npz" and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        try:
            with Path(source).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                return from_arrays(arrays)
        except (OsalError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise OsalError(f"{source}: {first_line(error)}") from None


def from_arrays(arrays: Mapping[str, Array]) -> Dataset:
    """A data set from arrays named as in an .npz file. Label -1 is unknown."""
    content = next((name for name in ("embeddings", "images") if f"train_{name}" in arrays), None)
    if content is None:
        raise OsalError(f"expected train_images or train_embeddings, found {', '.join(arrays) or 'nothing'}")
    if "test_labels" in arrays and f"test_{content}" not in arrays:
        raise OsalError(f"test_labels has no test_{content} to go with it")
    parts = [_part(arrays, split, content) for split in ("train", "test") if f"{split}_{content}" in arrays]
    highest = max(part.labels.max(initial=-1) for part in parts)
    names = arrays["classes"].astype(str).tolist() if "classes" in arrays else range(highest + 1)
    classes = [str(name) for name in names]
    if highest >= len(classes):
        raise OsalError(f"a label is {highest}, but classes has only {len(classes)} names")
    if len(set(classes)) < len(classes):
        raise OsalError("classes holds a name twice")
    return Dataset(parts[0], parts[1] if len(parts) > 1 else None, classes)


def _part(arrays: Mapping[str, Array], split: str, content: str) -> Samples:
    name = f"{split}_{content}"
    items = (_embeddings if content == "embeddings" else _images)(arrays[name], name)
    if f"{split}_labels" not in arrays:
        return Samples.from_rows(items, np.full(len(items), UNLABELLED))
    labels = arrays[f"{split}_labels"].reshape(-1)
    if len(labels) != len(items):
        raise OsalError(f"{name} has {len(items)} rows, but {split}_labels has {len(labels)} values")
    if labels.dtype.kind not in "iuf" or (labels != labels.round()).any() or labels.min(initial=0) < UNKNOWN:
        raise OsalError(f"{split}_labels must hold positions in classes, or -1 for unknown")
    return Samples.from_rows(items, labels)


def _embeddings(array: Array, name: str) -> Array:
    if array.ndim != 2 or array.dtype.kind not in "iuf":
        raise OsalError(f"{name} must be an N x D array of numbers, not {array.dtype} of shape {array.shape}")
    if len(broken := np.flatnonzero(~np.isfinite(array).all(axis=1))):
        raise OsalError(f"row {broken[0]} of {name} is not finite")
    return array


def _images(array: Array, name: str) -> Array:
    if array.ndim == 4 and array.shape[3] not in (1, 3) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    if array.ndim != 3 and array.shape[3:] != (3,):
        raise OsalError(f"{name} must be grey (N x H x W) or RGB (N x H x W x 3), not of shape {array.shape}")
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "iuf" or not ((array >= 0) & (array <= 255)).all():
        raise OsalError(f"{name} must hold values from 0 to 255, or from 0 to 1")
    scaled: Array = array * 255.0 if array.max(initial=0) <= 1 else array
    return scaled.round().astype(np.uint8)
