"""The images that can be asked about, and what depends on them alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from torch import Tensor
from torch.nn import functional

from osal.conventions import Array, generator
from osal.core.recipe import Recipe
from osal.data.samples import Samples
from osal.learners.geometry import PoolGeometry
from osal.utils.blocks import Lazy
from osal.utils.neighbors import neighbours

NEIGHBOURS = 20
NEAR_DUPLICATE = 0.1  # a squared distance between unit features


@dataclass(frozen=True, eq=False)
class Pool:
    """A model's inputs for each image, in an order that says nothing of the images' classes.

    `inputs` are embeddings (N x D) or uint8 pixels (N x 3 x S x S), and `aux_inputs` the auxiliary encoder's
    embeddings. `samples` are the images themselves, for detectors that take a gradient on the pixels.
    """

    inputs: Tensor
    seed: int
    aux_inputs: Tensor | None = None
    samples: Callable[[], Samples] | None = None

    @classmethod
    def of(cls, samples: Samples, recipe: Recipe) -> "Pool":
        """Embed or load the images, in the order that they have."""
        inputs = recipe.preprocessor.inputs(samples).to(recipe.device)
        auxiliary = recipe.aux_preprocessor
        aux_inputs = auxiliary.inputs(samples).to(recipe.device) if auxiliary else None
        return cls(inputs, recipe.seed, aux_inputs, partial(_itself, samples))

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def geometry(self) -> PoolGeometry | None:
        """There is none for pixels."""
        return self.new_geometry() if self.inputs.ndim == 2 else None

    @cached_property
    def near_duplicates(self) -> Array:
        """A number for each image, which its near-duplicates share."""
        return self.find_near_duplicates()

    def distinct(self, free: Array, met: Array) -> Array:
        """Of the `free` positions, one for each group of near-duplicates that has no member among the `met` ones."""
        groups = self.near_duplicates
        unmet = free[~np.isin(groups[free], groups[met])]
        return np.sort(unmet[np.unique(groups[unmet], return_index=True)[1]])

    def new_geometry(self) -> PoolGeometry:
        """Compute what `geometry` keeps."""
        return PoolGeometry(self.inputs, generator(self.seed, "atlas"))

    def find_near_duplicates(self) -> Array:
        """Compute what `near_duplicates` keeps: for each image the position of its group's leader (N)."""
        points = self.unit(self.inputs).numpy()
        squared, rows = neighbours(points, NEIGHBOURS, generator(self.seed, "bursts"))
        # Where all images are alike to the encoder, a near-duplicate has to be all the nearer.
        usual = float(np.median(squared[:, min(NEIGHBOURS - 1, len(points) // 8)]))
        limit = min(NEAR_DUPLICATE, 0.15 * usual)
        # Each image joins a leader that is itself near, so that a slow pan does not chain unlike frames together.
        leaders = np.full(len(points), -1)
        for row in np.flatnonzero((squared < limit).sum(1) > 1):
            near = leaders[rows[row, squared[row] < limit]]
            near = near[(near >= 0) & (((points[near] - points[row]) ** 2).sum(1) < limit)]
            leaders[row] = near[0] if len(near) else row
        return np.where(leaders < 0, np.arange(len(points)), leaders)

    def unit(self, embeddings: Tensor) -> Lazy:
        """Embeddings centred on the pool and scaled to length 1."""
        centre = self.inputs.mean(0)
        return Lazy.of(embeddings).map(lambda block: functional.normalize(block.to(centre) - centre))


def _itself(samples: Samples) -> Samples:
    """In place of a lambda, which could not be pickled."""
    return samples
