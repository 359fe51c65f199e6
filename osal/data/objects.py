"""Data that is given as Python objects. It is copied into the cache, where any process can read it as a source."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from osal.conventions import Array
from osal.data.digests import folder_digest
from osal.data.memory import class_names, from_pandas, pairs, pixels_of, to_numpy, whole_path
from osal.data.pixels import from_deep
from osal.data.readers.arrays import items_in, stacked
from osal.data.readers.named import name_of
from osal.errors import OsalError, naming
from osal.utils.files import cache_folder
from osal.utils.tables import write_csv


def keep(data: Any) -> str:
    """A source for an array or a list, with or without labels, a Dataset, or a mapping of splits to any of these."""
    splits = data if isinstance(data, Mapping) else {"train": data}
    home = cache_folder("given")
    with tempfile.TemporaryDirectory(dir=home) as scratch, naming("the given data", ValueError, TypeError):
        folder = Path(scratch, "data")
        folder.mkdir()
        name = _write(splits, folder)
        kept = home / folder_digest(folder)
        if not kept.exists() or folder_digest(kept) != kept.name:
            shutil.rmtree(kept, ignore_errors=True)
            folder.rename(kept)
    return str(kept / name)


def _write(splits: Mapping[str, Any], folder: Path) -> str:
    """Arrays and vectors go into one .npy file; images that come one by one, in any size, into a file each."""
    rows: list[dict[str, object]] = []
    arrays: list[Array] = []
    files: list[str] = []
    for split, part in splits.items():
        items, labels = part if isinstance(part, tuple) and len(part) == 2 else (part, None)
        if hasattr(items, "to_numpy"):
            items = from_pandas(items)
        if isinstance(items, np.ndarray | torch.Tensor) and to_numpy(items).dtype.kind not in "OU":
            arrays.append(items_in(to_numpy(items), split))
            own: Sequence[Any] = [None] * len(items)
        else:
            vectors, names, own = _write_each(items, folder, len(rows))
            files += names
            if vectors:
                arrays.append(items_in(stacked(vectors), split))
        if labels is not None and len(labels) != len(own):
            raise OsalError(f"{split} has {len(own)} rows and {len(labels)} labels")
        if labels is None:
            labels = own
        classes = class_names(items)
        rows += [{"label": name_of(to_numpy(label).item(), classes), "split": split} for label in labels]
    if arrays and sum(map(len, arrays)) < len(rows):
        raise OsalError("it mixes arrays with single images; give (array, labels), or a Dataset, for every split")
    if len({array.dtype for array in arrays}) > 1 and arrays[0].ndim > 2:  # or 8-bit images would count as deep
        arrays = [from_deep(array, None) if array.dtype == np.uint16 else array for array in arrays]
    if arrays:
        np.save(folder / "given.npy", np.concatenate(arrays))
        write_csv(folder / "labels.csv", ("label", "split"), rows, for_spreadsheet=False)
        return "given.npy"
    named = ({"path": name} | row for name, row in zip(files, rows, strict=True))
    write_csv(folder / "given.csv", ("path", "label", "split"), named, for_spreadsheet=False)
    return "given.csv"


def _write_each(dataset: Any, folder: Path, first: int) -> tuple[list[Array], list[str], list[Any]]:
    """The vectors, the images' files and the labels. An image that is given by its path stays where it is."""
    vectors = []
    files = []
    labels = []
    for row, (entry, label) in enumerate(pairs(dataset)):
        item = entry if isinstance(entry, Image.Image | str | os.PathLike) else to_numpy(entry)
        if isinstance(item, str | os.PathLike):
            files.append(whole_path(item))
        elif isinstance(item, np.ndarray) and item.ndim == 1:
            vectors.append(item)
        else:
            files.append(_write_image(pixels_of(item, f"row {row}"), folder / str(first + row)).name)
        labels.append(label)
    return vectors, files, labels


def _write_image(pixels: Array, stem: Path) -> Path:
    if pixels.dtype == np.uint16 and pixels.ndim == 3:  # Pillow cannot write deep colour
        header = b"P6 %d %d 65535\n" % (pixels.shape[1], pixels.shape[0])
        path = stem.with_suffix(".ppm")
        path.write_bytes(header + pixels.astype(">u2").tobytes())
    else:
        path = stem.with_suffix(".png")
        Image.fromarray(pixels).save(path, compress_level=1)
    return path
