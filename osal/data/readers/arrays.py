"""Data sets from arrays, wherever they were stored."""

from collections.abc import Mapping, Sequence, Sized

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.data.pixels import as_pixels
from osal.data.readers.named import plain
from osal.data.readers.splits import TEST_WORDS, most_wanted
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.blocks import blocks

MOST_CLASSES = 100_000


def from_arrays(arrays: Mapping[str, Array]) -> Dataset:
    """A data set from arrays named as in an .npz file. Label -1 is unknown."""
    content = next((name for name in ("embeddings", "images") if f"train_{name}" in arrays), None)
    if content is None:
        raise OsalError(f"expected train_images or train_embeddings, found {', '.join(arrays) or 'nothing'}")
    for split in TEST_WORDS:
        if f"{split}_labels" in arrays and f"{split}_{content}" not in arrays:
            raise OsalError(f"{split}_labels has no {split}_{content} to go with it")
    train = _part(arrays, "train", content)
    others = {split: _part(arrays, split, content) for split in TEST_WORDS if f"{split}_{content}" in arrays}
    labelled = [split for split, part in others.items() if (part.labels >= 0).any()]
    test_name = most_wanted(labelled, "test") if labelled else ""
    test = others.pop(test_name, None)

    used = [train] if test is None else [train, test]
    names = _class_names(arrays, [*used, *others.values()])
    classes = _class_names(arrays, used)
    return Dataset(train, test, classes, test_name=test_name, unused=others, unused_classes=names[len(classes) :])


def _class_names(arrays: Mapping[str, Array], parts: list[Samples]) -> list[str]:
    highest = max(part.labels.max(initial=-1) for part in parts)
    names = arrays["classes"].astype(str).tolist() if "classes" in arrays else range(highest + 1)
    classes = [str(name) for name in names]
    if highest >= len(classes):
        raise OsalError(f"a label is {highest}, but classes has only {len(classes)} names")
    if len(set(map(plain, classes))) < len(classes):
        raise OsalError("classes holds a name twice")
    return classes


def _part(arrays: Mapping[str, Array], split: str, content: str) -> Samples:
    name = f"{split}_{content}"
    items = (embeddings_in if content == "embeddings" else images_in)(arrays[name], name)
    if f"{split}_labels" not in arrays:
        return Samples.from_rows(items, np.full(len(items), UNLABELLED))
    labels = arrays[f"{split}_labels"]
    if labels.size != len(items):
        raise OsalError(f"{name} has {len(items)} rows, each with one label, but {split}_labels is {labels.shape}")
    if labels.dtype.kind not in "iuf" or not np.isin(labels, np.arange(UNKNOWN, MOST_CLASSES)).all():
        raise OsalError(f"{split}_labels must hold positions in classes, or -1 for unknown")
    return Samples.from_rows(items, labels.reshape(-1))


def stacked(vectors: Sequence[Sized | None]) -> Array:
    """Embeddings that came one by one."""
    widths = np.array([0 if vector is None else len(vector) for vector in vectors], np.int64)
    usual = np.bincount(widths, minlength=1).argmax()
    ragged = np.flatnonzero(widths != usual)
    if len(ragged):
        raise OsalError(f"row {ragged[0]} of the embeddings has {widths[ragged[0]]} values, where most have {usual}")
    return np.array(vectors, np.float32)


def embeddings_in(array: Array, name: str) -> Array:
    """The array, if it is N x D and holds finite numbers. Errors call it `name`."""
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in "iuf":
        raise OsalError(f"{name} must be an N x D array of numbers, not {array.dtype} of shape {array.shape}")
    for block in blocks(len(array)):
        is_sound = np.abs(array[block]) < np.float32(1e15)  # false for NaN too
        broken = np.flatnonzero(~is_sound.all(axis=1))
        if len(broken):
            raise OsalError(f"row {block.start + broken[0]} of {name} is not finite, or too large to square")
    return array


def images_in(array: Array, name: str) -> Array:
    """The array as N x H x W or N x H x W x 3 pixels, wherever its channels were. Errors call it `name`."""
    if array.ndim == 4 and array.shape[3] not in (1, 3) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    if (array.ndim != 3 and array.shape[3:] != (3,)) or 0 in array.shape[1:]:
        raise OsalError(f"{name} must be grey (N x H x W) or RGB (N x H x W x 3), not of shape {array.shape}")
    with naming(name, ValueError):
        return as_pixels(array)


def items_in(array: Array, name: str) -> Array:
    """The array as embeddings if it has at most two axes, or else as images. `name` stands for it in errors."""
    return embeddings_in(array, name) if array.ndim <= 2 else images_in(array, name)
