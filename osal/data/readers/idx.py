import gzip
import zlib
from pathlib import Path

import numpy as np

from osal.conventions import Array
from osal.data.readers import Reader
from osal.data.readers.arrays import from_arrays
from osal.data.samples import Dataset
from osal.errors import OsalError, first_line

PATTERNS = {
    "train_images": ["*train-images?idx3-ubyte*"],
    "train_labels": ["*train-labels?idx1-ubyte*"],
    "test_images": ["*t10k-images?idx3-ubyte*", "*test-images?idx3-ubyte*"],
    "test_labels": ["*t10k-labels?idx1-ubyte*", "*test-labels?idx1-ubyte*"],
}


class Idx(Reader):
    """A folder of MNIST-style IDX files, gzipped or not. Classes are named by their numbers."""

    def accepts(self, source: str) -> bool:
        return bool(_files(Path(source), "train_images"))

    def read(self, source: str) -> Dataset:
        candidates = {name: _files(Path(source), name) for name in PATTERNS}
        found = {name: files for name, files in candidates.items() if files}
        for name, files in found.items():
            if len({file.name.removesuffix(".gz") for file in files}) > 1:
                raise OsalError(
                    f"{source} holds several data sets: {name} could be {files[0].name} or {files[-1].name}"
                )
        return from_arrays({name: _array(files[0]) for name, files in found.items()})


def _files(folder: Path, name: str) -> list[Path]:
    matches = (file for pattern in PATTERNS[name] for file in folder.glob(pattern))
    return sorted(file for file in matches if file.is_file() and not file.name.startswith("."))


def _array(path: Path) -> Array:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise ValueError("it does not start as one")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise OsalError(f"{path} is not a whole IDX file of bytes: {first_line(error)}") from None
