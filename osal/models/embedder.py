"""A frozen network in use. Embeddings are cached by image content, and the network is loaded only if one is missing."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from osal.conventions import Array
from osal.data.images import Packed, Resizing
from osal.data.pixels import FULL_DEPTH
from osal.data.samples import Samples
from osal.errors import OsalError, Unreadable
from osal.models.devices import batch_size, has_bfloat16, in_batches
from osal.models.encoder import Preprocessor
from osal.storage.cache import Cache
from osal.storage.embeddings import EmbeddingStore
from osal.utils.blocks import blocks, joined
from osal.utils.progress import track

BATCH = 32
STEP = 8 * BATCH
PIXELS_AT_ONCE = 8 * 224**2  # with more, a transformer's activations outgrow a CPU's cache


@dataclass(frozen=True)
class Description:
    """What embeddings depend on, besides the images and their size."""

    weights_digest: str
    interpolation: str
    mean: list[float]
    std: list[float]


class Embedder(Preprocessor):
    """Turns images into a frozen network's embeddings, by way of the cache."""

    def __init__(
        self,
        load: Callable[[], nn.Module],
        description: Description,
        resizing: Resizing,
        device: torch.device,
        exact: bool,
    ) -> None:
        self._load = load
        self.caches_arrays = True
        self.resizing = resizing
        self.device = device
        self.weights_digest = description.weights_digest
        self.is_halved = not exact and has_bfloat16(device)
        self.at_once = batch_size(min(BATCH, max(1, PIXELS_AT_ONCE // resizing.size**2)), device)
        self.mean = torch.tensor(description.mean, device=device)[:, None, None]
        self.std = torch.tensor(description.std, device=device)[:, None, None]
        name = hashlib.sha256(repr((description, resizing, exact)).encode()).hexdigest()[:32]
        self.cache_name = name if resizing.bit_depth == FULL_DEPTH else f"{name}-{resizing.bit_depth}-bit"
        self.cache = EmbeddingStore(Cache(self.cache_name))

    @cached_property
    def network(self) -> nn.Module:
        """The frozen network on the device, which is loaded at its first use."""
        return self._load().eval().requires_grad_(False).to(self.device)

    def inputs(self, samples: Samples) -> Tensor:
        samples = samples.at_depth(self.resizing.bit_depth)
        is_cached = self.caches_arrays or all(isinstance(item, str | Packed) for item in samples.items)
        steps = self._cached_steps(samples) if is_cached else self._steps(samples)
        return torch.from_numpy(joined(steps, len(samples)))

    def from_pixels(self, pixels: Tensor) -> Tensor:
        embeddings: Tensor = self.network((pixels - self.mean) / self.std)
        return embeddings

    def _steps(self, samples: Samples) -> Iterator[Array]:
        for batch in track(blocks(len(samples), batch_size(BATCH, self.device)), f"Embedding {len(samples):,} images"):
            yield self._forward(samples[batch])

    def _cached_steps(self, samples: Samples) -> Iterator[Array]:
        """Each batch is kept as it is done, so an interrupted pass goes on where it stopped."""
        size = batch_size(BATCH, self.device)
        for step in track(blocks(len(samples), STEP), f"Embedding {len(samples):,} images"):
            digests = samples.digests[step]
            some = samples[step]
            vectors = self.cache.get(digests)
            cached = set(vectors)
            missing = list({digest: row for row, digest in enumerate(digests) if digest not in cached}.values())
            for start in range(0, len(missing), size):
                rows = missing[start : start + size]
                wanted = [digests[row] for row in rows]
                fresh = dict(zip(wanted, self._embed(some[np.array(rows)], wanted), strict=True))
                self.cache.put(fresh)
                vectors.update(fresh)
            yield vectors.stacked(digests)

    def _embed(self, samples: Samples, expected: list[bytes]) -> Array:
        embeddings = self._forward(samples)
        # Hashed again, or the cache would for ever give one image's embedding for another.
        for item, digest, before in zip(samples.items, samples.digests, expected, strict=True):
            if digest != before:
                raise Unreadable(str(item), "it changed while it was being read")
        return embeddings

    def _forward(self, samples: Samples) -> Array:
        def forward(pixels: Tensor) -> Tensor:
            return self.from_pixels(pixels / 255).float()

        _ = self.network  # loaded outside autocast
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.is_halved):
            embeddings = in_batches(forward, self.pixels(samples), self.at_once, self.device).cpu().numpy()
        broken = samples.ids[~np.isfinite(embeddings).all(1)]
        if len(broken):
            raise OsalError(f"the encoder's embedding of {broken[0]} is not finite")
        return embeddings
