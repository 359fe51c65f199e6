import numpy as np
import torch
from torch import Tensor

from osal.data.pixels import FULL_DEPTH
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.models.encoder import Frozen, Preprocessor
from osal.registry import Need
from osal.utils.blocks import blocks, joined


class Embeddings(Frozen):
    """No network: the data already holds embeddings. The default for such data."""

    provides = frozenset({Need.FROZEN_FEATURES})

    def default_size(self, source_size: int) -> None:
        return None

    def open(self, size: int, source_size: int, device: torch.device, bit_depth: int = FULL_DEPTH) -> Preprocessor:
        return Precomputed()


class Precomputed(Preprocessor):
    """Hands on embeddings that the data already holds, as float32."""

    def inputs(self, samples: Samples) -> Tensor:
        if not samples.embedded:
            raise OsalError("this model takes embeddings, and the data holds images")
        items = samples.items
        if items.dtype != np.float32 or not (items.flags.writeable and items.flags.c_contiguous):
            items = joined((samples.items[block].astype(np.float32) for block in blocks(len(items))), len(items))
        return torch.from_numpy(items)
