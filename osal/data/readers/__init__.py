"""One reader for each kind of data source."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

import numpy as np

from osal import registry
from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError


class Reader(registry.Method):
    @abstractmethod
    def accepts(self, source: str) -> bool: ...

    @abstractmethod
    def read(self, source: str) -> Dataset: ...

    def read_unlabelled(self, source: str, n_classes: int) -> Samples:
        """The source's images as additions to another's pool: unknown, whatever their own classes are."""
        train = self.read(source).train
        return train.labelled(np.full(len(train), UNKNOWN))

    def read_all(self, source: str) -> Samples:
        """Every image in the source, for prediction."""
        dataset = self.read(source)
        if dataset.test is None:
            return dataset.train
        return dataset.train.followed_by(replace(dataset.test, ids="test/" + dataset.test.ids))

    def locate(self, source: str) -> str:
        """A name for the source that holds in any working directory."""
        return str(Path(source).expanduser().absolute())


class NamedReader(Reader):
    """A reader of data sets that go by name, not by path."""

    def locate(self, source: str) -> str:
        return source


def reader_for(source: str) -> Reader:
    for name in registry.METHODS["reader"]:
        reader: Reader = registry.create("reader", name)
        if reader.accepts(reader.locate(source)):
            return reader
    if Path(source).exists():
        raise OsalError(f"cannot read {source}: expected a folder, or an .npz, .npy, .csv, .parquet or .txt file")
    raise OsalError(f"no data at {source}: expected a path, or a data set that `osal list` names")


def locate(source: str) -> str:
    return reader_for(source).locate(source)


def read(source: str) -> Dataset:
    dataset = reader_for(source).read(locate(source))
    _require_images(dataset.train, source)
    return dataset


def read_labelled(source: str) -> Dataset:
    """The labelled images of a source, from every split, all in `train`. There may be none."""
    dataset = read(source)
    samples = dataset.train
    if dataset.test is not None:
        samples = samples.followed_by(dataset.test)
    return Dataset(samples[samples.labels != UNLABELLED], None, dataset.classes)


def read_unlabelled(source: str, n_classes: int) -> Samples:
    return _require_images(reader_for(source).read_unlabelled(locate(source), n_classes), source)


def read_all(source: str) -> Samples:
    return _require_images(reader_for(source).read_all(locate(source)), source)


def _require_images(samples: Samples, source: str) -> Samples:
    if not len(samples):
        raise OsalError(f"{source} holds no images")
    return samples
