"""One reader for each kind of data source."""

from abc import abstractmethod
from collections.abc import Collection
from pathlib import Path

import numpy as np

from osal import registry
from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.samples import Dataset, Samples
from osal.data.summary import PassedOver, Summary, count_by_folder
from osal.errors import OsalError


class Reader(registry.Method):
    """The base class of what reads one kind of source."""

    @abstractmethod
    def accepts(self, source: str) -> bool:
        """Whether the source is of this reader's kind."""

    @abstractmethod
    def read(self, source: str) -> Dataset:
        """The source's splits, with their labels."""

    def read_unlabelled(self, source: str, n_classes: int) -> Samples:
        """The source's images as additions to another's pool: unknown, whatever their own classes are."""
        train = self.read(source).train
        return train.labelled(np.full(len(train), UNKNOWN))

    def read_expecting(self, source: str, classes: Collection[str]) -> Dataset:
        """As `read`, for a caller who knows that these names are classes."""
        return self.read(source)

    def read_all(self, source: str) -> Samples:
        """Every image in the source, for prediction."""
        return self.read(source).everything()

    def survey(self, source: str) -> tuple[Samples, PassedOver]:
        """Every image in the source, and what else is there."""
        return self.read_all(source), {}

    def is_benchmark(self, source: str) -> bool:
        """Whether a benchmark prescribes the source's images, so that none may be left out."""
        return False

    def locate(self, source: str) -> str:
        """A name for the source that holds in any working directory."""
        return str(Path(source).expanduser().absolute())


class NamedReader(Reader):
    """A reader of data sets that go by name, not by path."""

    def locate(self, source: str) -> str:
        return source


def reader_for(source: str) -> Reader:
    """The first registered reader that accepts the source."""
    for name in registry.METHODS["reader"]:
        reader: Reader = registry.create("reader", name)
        if reader.accepts(reader.locate(source)):
            return reader
    if Path(source).exists():
        raise OsalError(f"cannot read {source}: expected a folder, or an .npz, .npy, .csv, .parquet or .txt file")
    raise OsalError(f"no data at {source}: expected a path, or a data set that `osal list` names")


def locate(source: str) -> str:
    """A name for the source that holds in any working directory."""
    return reader_for(source).locate(source)


def is_benchmark(source: str) -> bool:
    """Whether a benchmark prescribes the source's images, so that none may be left out."""
    reader = reader_for(source)
    return reader.is_benchmark(reader.locate(source))


def read(source: str) -> Dataset:
    """A source's splits, with their labels. One without training images is refused."""
    reader = reader_for(source)
    dataset = reader.read(reader.locate(source))
    _require_images(dataset.train, source, dataset.passed_over)
    return dataset


def read_labelled(source: str, classes: Collection[str] = ()) -> Dataset:
    """The labelled images of a source, from every split, all in `train`. There may be none.

    A folder that is named after one of `classes` is that class, even if it is the only one or is named `train`.
    """
    reader = reader_for(source)
    dataset = reader.read_expecting(reader.locate(source), classes)
    samples = _require_images(dataset.everything(), source, dataset.passed_over)
    labelled = samples[samples.labels != UNLABELLED]
    return Dataset(labelled, None, dataset.classes + dataset.unused_classes, passed_over=dataset.passed_over)


def read_unlabelled(source: str, n_classes: int) -> Samples:
    """The source's images as additions to a pool of `n_classes` classes: unknown, unless a list says otherwise."""
    reader = reader_for(source)
    return _require_images(reader.read_unlabelled(reader.locate(source), n_classes), source, {})


def read_all(source: str) -> Samples:
    """Every image of the source, whatever its split. A source without any is refused."""
    return _read_all(source)[0]


def survey(source: str) -> tuple[Samples, Summary]:
    """What `read_all` gives, with a summary of the folders that the images are in and of what was passed over."""
    samples, passed_over = _read_all(source)
    return samples, Summary(folders=count_by_folder(samples.ids), passed_over=passed_over)


def _read_all(source: str) -> tuple[Samples, PassedOver]:
    reader = reader_for(source)
    samples, passed_over = reader.survey(reader.locate(source))
    return _require_images(samples, source, passed_over), passed_over


def _require_images(samples: Samples, source: str, passed_over: PassedOver) -> Samples:
    if len(samples):
        return samples
    others = " and ".join(f"{kind} ({len(names):,}, such as {names[0]})" for kind, names in passed_over.items())
    raise OsalError(f"{source} holds no images" + (f", only {others}" if others else ""))
