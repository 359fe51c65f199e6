"""Images that are given as Python objects, read where they are."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, Subset

from osal.conventions import UNLABELLED, Array, label_names
from osal.data import readers
from osal.data.decoding import upright
from osal.data.images import Deferred
from osal.data.pixels import as_rgb
from osal.data.readers.arrays import images_in, items_in, stacked
from osal.data.samples import Samples, storable_ids
from osal.errors import InvalidData, OsalError, brief, first_line

Images = ArrayLike | torch.Tensor | str | Path | Image.Image | Sequence[str | Path | Image.Image] | Dataset[Any]


def as_samples(images: Images) -> Samples:
    """An array of embeddings or images, a list of paths or PIL images, a torch Dataset or a source, without labels."""
    if isinstance(images, str | os.PathLike):
        samples = readers.read_all(os.fspath(images))
        return samples.labelled(np.full(len(samples), UNLABELLED))
    try:
        items = _items(images)
    except (OsalError, ValueError, TypeError) as error:
        raise InvalidData(first_line(error) if isinstance(error, OsalError) else f"X: {first_line(error)}") from None
    samples = Samples.from_rows(items, np.full(len(items), UNLABELLED))
    return replace(samples, ids=storable_ids(items)) if isinstance(items[0], str) else samples


def with_own_labels(images: Images) -> tuple[Samples, list[Any]]:
    """A source's training split or a Dataset, and the label that it gives each image."""
    if isinstance(images, str | os.PathLike):
        dataset = readers.read(os.fspath(images))
        names = label_names(dataset.classes)
        return dataset.train, [None if label == UNLABELLED else names[label] for label in dataset.train.labels]
    if not isinstance(images, Dataset) and not hasattr(images, "features"):
        raise InvalidData("fit requires y to be passed, but the target y is None")  # as scikit-learn words it
    entries = list(images) if isinstance(images, IterableDataset) else images
    # torchvision's `targets` save decoding every image, but know nothing of a target_transform.
    has_targets = hasattr(images, "targets") and getattr(images, "target_transform", None) is None
    labels = images.targets if has_targets else [label for _, label in pairs(entries)]  # type: ignore[union-attr]
    numbers = [to_numpy(label).item() for label in labels]
    classes = class_names(images)
    named = [classes[each] if isinstance(each, int) and 0 <= each < len(classes) else each for each in numbers]
    return as_samples(entries), named


def is_table_of_numbers(images: Any) -> bool:
    """Whether this is meant as embeddings, in a form that scikit-learn knows how to check."""
    if isinstance(images, str | os.PathLike | torch.Tensor | Image.Image | Dataset):
        return False
    if hasattr(images, "toarray") or hasattr(images, "columns"):  # a sparse matrix, or a DataFrame
        return True
    if not hasattr(images, "__array__") and not isinstance(images, list | tuple):
        return False
    rows = images if isinstance(images, list | tuple) else np.atleast_1d(np.asarray(images))
    if not len(rows):
        return True
    if isinstance(rows[0], Mapping) or _has_parts(rows[0]):
        return False
    return not isinstance(rows[0], str | os.PathLike | Image.Image) and np.ndim(rows[0]) < 2


def column_names(images: Any) -> list[str]:
    """A DataFrame's columns, if all are text. Only such columns have names for scikit-learn."""
    columns = list(getattr(images, "columns", ()))
    return columns if all(isinstance(name, str) for name in columns) else []


def pairs(dataset: Any) -> Iterable[tuple[Any, Any]]:
    """Each image or embedding of a list or a Dataset, with its label or None."""
    entries = (dataset[row] for row in range(len(dataset))) if _is_indexed(dataset) else dataset
    return map(_pair, entries)


def pixels_of(image: Image.Image | Array, name: str) -> Array:
    """Upright RGB in 8 bits, or a deep image's values as they are."""
    if not isinstance(image, Image.Image):
        pixels: Array = images_in(image[None], name)[0]
        return pixels if pixels.dtype == np.uint16 else np.asarray(Image.fromarray(pixels).convert("RGB"))
    image = upright(image)
    values = np.asarray(image)
    if image.mode.startswith("I") and values.min() >= 0 and values.max() < 2**16:
        return values.astype(np.uint16)
    return np.asarray(as_rgb(image))


def class_names(dataset: Any) -> Sequence[str]:
    """torchvision's, also under a Subset, or Hugging Face's."""
    if isinstance(dataset, Subset):
        return class_names(dataset.dataset)
    features = getattr(dataset, "features", None)
    label = features.get("label") if isinstance(features, Mapping) else None
    return getattr(dataset, "classes", ()) if label is None else getattr(label, "names", ())


def from_pandas(values: Any) -> Array:
    """A DataFrame of embeddings, or a Series of anything, by position and not by its index."""
    if not hasattr(values, "select_dtypes"):
        return np.asarray(values)
    others = values.infer_objects().select_dtypes(exclude=["number", "bool"]).columns
    if len(others):
        remedy = "give only the embeddings' columns, or one column of paths as a Series"
        raise OsalError(f"the column {others[0]!r} holds no numbers; {remedy}")
    return np.ascontiguousarray(values.to_numpy(np.float32, na_value=np.nan))


def whole_path(path: str | os.PathLike[str]) -> str:
    """The absolute path, with `~` expanded and links left as they are."""
    return str(Path(path).expanduser().absolute())


def to_numpy(values: Any) -> Array:
    """An array of the values. A tensor may be on any device, and its floats become float32."""
    if isinstance(values, torch.Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class _Row(Deferred):
    """An image of a Dataset, which may be far too large to hold decoded."""

    dataset: Any
    row: int

    def pixels(self) -> Array:
        image = _pair(self.dataset[self.row])[0]
        return pixels_of(image if isinstance(image, Image.Image) else to_numpy(image), f"row {self.row} of X")


def _items(images: Any) -> Array:
    if isinstance(images, Image.Image):
        images = [images]
    if hasattr(images, "to_numpy"):
        images = from_pandas(images)
    if isinstance(images, torch.Tensor) or hasattr(images, "__array__"):
        images = to_numpy(images)
        if _is_one_image(images):  # each of its rows would pass for an image
            raise OsalError(f"X has the shape {images.shape} of one image; give a list of images, as in [X]")
        if images.dtype.kind in "biuf" and images.size:
            return items_in(images, "X")
    if isinstance(images, Mapping | bytes | set) or not (_is_indexed(images) or isinstance(images, Iterable)):
        expected = "an array, a list of paths or of PIL images, a torch Dataset or a source"
        raise OsalError(f"X = {brief(images)}: expected {expected}")
    entries = images if _is_indexed(images) else list(images)
    if not len(entries):
        raise OsalError("X holds no images")
    first = _pair(entries[0])[0]
    if not isinstance(first, str | os.PathLike | Image.Image) and to_numpy(first).ndim < 2:
        return items_in(stacked([np.atleast_1d(to_numpy(vector)) for vector, _ in pairs(entries)]), "X")
    if isinstance(first, str | os.PathLike):
        return np.array([whole_path(path) for path, _ in pairs(entries)], object)
    _Row(entries, 0).pixels()  # so that a faulty transform is named before any work
    return np.fromiter((_Row(entries, row) for row in range(len(entries))), object)


def _is_one_image(array: Array) -> bool:
    """Whether this is H x W x channels. No grey image that is worth a label is only 4 pixels wide."""
    return array.ndim == 3 and array.shape[2] <= 4 < array.shape[1]


def _is_indexed(dataset: Any) -> bool:
    return hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not isinstance(dataset, IterableDataset)


def _has_parts(entry: Any) -> bool:
    """Whether this is a tuple of an image and what goes with it. A tuple of numbers is one embedding."""
    return isinstance(entry, tuple) and bool(entry) and not isinstance(entry[0], Number)


def _pair(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping):
        others = (entry[key] for key in entry if key != "label")
        return entry.get("image", next(others, None)), entry.get("label")
    is_listed_pair = isinstance(entry, list) and len(entry) == 2 and np.ndim(entry[0])
    if _has_parts(entry) or is_listed_pair:
        return entry[0], entry[1] if len(entry) > 1 else None
    return entry, None
