"""Data that is given as Python objects. It is copied into the cache, where any process can read it as a source."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from osal.conventions import Array
from osal.data.decoding import upright
from osal.data.digests import folder_digest
from osal.data.pixels import as_rgb, from_deep
from osal.data.readers.arrays import images_in, items_in, stacked
from osal.data.readers.named import name_of
from osal.errors import OsalError, naming
from osal.utils.files import cache_folder
from osal.utils.tables import write_csv

Pair = tuple[Any, Any]  # an image or embedding, and its label or None


def keep(data: Any) -> str:
    """A source for an array, (array, labels), a torch Dataset, or a mapping of `train` and `test` to any of these."""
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
    for split, part in splits.items():
        items, labels = part if isinstance(part, tuple) and len(part) == 2 else (part, None)
        if isinstance(items, np.ndarray | torch.Tensor) and _numpy(items).dtype != object:
            arrays.append(items_in(_numpy(items), split))
            own: Sequence[Any] = [None] * len(items)
        else:
            vectors, own = _write_each(items, folder, len(rows))
            arrays += [items_in(stacked(vectors), split)] if vectors else []
        if labels is not None and len(labels) != len(own):
            raise OsalError(f"{split} has {len(own)} rows and {len(labels)} labels")
        classes, labels = _class_names(items), own if labels is None else labels
        rows += [{"label": name_of(_numpy(label).item(), classes), "split": split} for label in labels]
    if arrays and sum(map(len, arrays)) < len(rows):
        raise OsalError("it mixes arrays with single images; give (array, labels), or a Dataset, for every split")
    if len({array.dtype for array in arrays}) > 1 and arrays[0].ndim > 2:  # or 8-bit images would count as deep
        arrays = [from_deep(array, None) if array.dtype == np.uint16 else array for array in arrays]
    if arrays:
        np.save(folder / "given.npy", np.concatenate(arrays))
        write_csv(folder / "labels.csv", ("label", "split"), rows, for_spreadsheet=False)
        return "given.npy"
    names = {int(path.stem): path.name for path in folder.iterdir()}
    files = ({"path": names[number]} | row for number, row in enumerate(rows))
    write_csv(folder / "given.csv", ("path", "label", "split"), files, for_spreadsheet=False)
    return "given.csv"


def _write_each(dataset: Any, folder: Path, first: int) -> tuple[list[Array], list[Any]]:
    vectors, labels = [], []
    for row, (item, label) in enumerate(_pairs(dataset)):
        if not isinstance(item, Image.Image) and (item := _numpy(item)).ndim == 1:
            vectors.append(item)
        else:
            _write_image(_pixels(item, f"row {row}"), folder / str(first + row))
        labels.append(label)
    return vectors, labels


def _pixels(image: Image.Image | Array, name: str) -> Array:
    """Upright RGB in 8 bits, or a deep image's values as they are."""
    if not isinstance(image, Image.Image):
        pixels: Array = images_in(image[None], name)[0]
        return pixels if pixels.dtype == np.uint16 else np.asarray(Image.fromarray(pixels).convert("RGB"))
    image = upright(image)
    values = np.asarray(image)
    if image.mode.startswith("I") and values.min() >= 0 and values.max() < 2**16:
        return values.astype(np.uint16)
    return np.asarray(as_rgb(image))


def _write_image(pixels: Array, stem: Path) -> None:
    if pixels.dtype == np.uint16 and pixels.ndim == 3:  # Pillow cannot write deep colour
        header = b"P6 %d %d 65535\n" % (pixels.shape[1], pixels.shape[0])
        stem.with_suffix(".ppm").write_bytes(header + pixels.astype(">u2").tobytes())
    else:
        Image.fromarray(pixels).save(stem.with_suffix(".png"), compress_level=1)


def _pairs(dataset: Any) -> Iterator[Pair]:
    is_indexed = hasattr(dataset, "__len__") and not isinstance(dataset, torch.utils.data.IterableDataset)
    for entry in (dataset[row] for row in range(len(dataset))) if is_indexed else dataset:
        if isinstance(entry, Mapping):
            yield entry.get("image", next((entry[key] for key in entry if key != "label"), None)), entry.get("label")
        elif isinstance(entry, tuple) or (isinstance(entry, list) and len(entry) == 2 and np.ndim(entry[0])):
            yield entry[0], entry[1] if len(entry) > 1 else None
        else:
            yield entry, None


def _class_names(dataset: Any) -> Sequence[str]:
    """torchvision's, also under a Subset, or Hugging Face's."""
    if isinstance(dataset, torch.utils.data.Subset):
        return _class_names(dataset.dataset)
    features = getattr(dataset, "features", None)
    label = features.get("label") if isinstance(features, Mapping) else None
    return getattr(dataset, "classes", ()) if label is None else getattr(label, "names", ())


def _numpy(values: Any) -> Array:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)
