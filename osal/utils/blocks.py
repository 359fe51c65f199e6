"""Working through a pool a block at a time, so that no step holds a second copy of it."""

import itertools
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from osal.conventions import Array
from osal.utils.files import cache_folder

BLOCK = 8192
LARGEST_IN_MEMORY = 400 * 10**6  # bytes


def blocks(count: int, size: int = BLOCK) -> list[slice]:
    """At least one, so that no rows give an empty result of the right width."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def joined(parts: Iterable[Array], count: int) -> Array:
    """The parts as one array of `count` rows. A large one is mapped from a nameless file, which can be paged out."""
    rest = iter(parts)
    first = next(rest)
    parts = itertools.chain([first], rest)
    shape = (count, *first.shape[1:])
    if first.dtype.hasobject or count * first[:1].nbytes <= LARGEST_IN_MEMORY:
        whole = np.empty(shape, first.dtype)
        start = 0
        for part in parts:
            whole[start : start + len(part)] = part
            start += len(part)
        return whole
    with tempfile.TemporaryFile(dir=cache_folder("scratch")) as file:
        # Written, not assigned through the map: there a full disk would be a crash, and here it is an error.
        file.writelines(np.ascontiguousarray(part).data for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, first.dtype, "c", shape=shape))


def joined_tensor(parts: Iterable[Tensor], count: int, device: torch.device) -> Tensor:
    """The parts, of `count` rows in all, as one tensor. They are on `device` already."""
    if device.type != "cpu":
        return torch.cat(list(parts))
    return torch.from_numpy(joined((part.numpy() for part in parts), count))


@dataclass(frozen=True, eq=False)
class Lazy:
    """A tensor of `count` rows, each computed only when it is asked for."""

    count: int
    compute: Callable[[Array | slice], Tensor]

    @classmethod
    def of(cls, tensor: Tensor) -> "Lazy":
        """The rows of a tensor that is computed already."""
        return cls(len(tensor), lambda rows: tensor[rows])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: Array | slice) -> Tensor:
        return self.compute(rows)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Lazy":
        """The function of these rows, computed whenever some are asked for."""
        return Lazy(self.count, lambda rows: function(self[rows]))

    def numpy(self) -> Array:
        """Compute all rows, block by block, into one array."""
        return joined((self[block].cpu().numpy() for block in blocks(self.count)), self.count)
