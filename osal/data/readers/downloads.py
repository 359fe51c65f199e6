from http.client import HTTPException

import numpy as np

from osal.conventions import Array
from osal.data.readers import NamedReader
from osal.data.readers.arrays import from_arrays
from osal.data.samples import Dataset
from osal.errors import OsalError, first_line
from osal.utils.files import cache_folder

DATASETS = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "svhn": "SVHN", "fashionmnist": "FashionMNIST"}


class Downloads(NamedReader):
    """cifar10, cifar100, svhn or fashionmnist, downloaded by torchvision on first use."""

    def locate(self, source: str) -> str:
        return source.lower().replace("-", "").replace("_", "")

    def accepts(self, source: str) -> bool:
        return source in DATASETS

    def read(self, source: str) -> Dataset:
        from torchvision import datasets

        root = cache_folder("datasets")
        arrays: dict[str, Array] = {}
        for split in ("train", "test"):
            which = {"split": split} if source == "svhn" else {"train": split == "train"}
            try:
                part = getattr(datasets, DATASETS[source])(root, download=True, **which)
            except (OSError, RuntimeError, HTTPException) as error:
                raise OsalError(f"cannot download {source} into {root}: {first_line(error)}") from None
            arrays[f"{split}_images"] = np.asarray(part.data)
            arrays[f"{split}_labels"] = np.asarray(part.labels if source == "svhn" else part.targets)
        if source != "svhn":
            arrays["classes"] = np.array(part.classes)
        return from_arrays(arrays)
