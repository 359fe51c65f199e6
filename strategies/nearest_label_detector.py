"""A worked example of a detector: osal run --detector strategies/nearest_label_detector.py:neighbours=3"""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from osal.detectors import Activations, Detector


class NearestLabels(Detector):
    """The mean cosine between an image and the known training images that are nearest to it."""

    neighbours: int = 1

    def scorer(self, known: Activations) -> Callable[[Activations], Tensor]:
        references = functional.normalize(known.features)
        count = min(self.neighbours, len(references))

        def score(images: Activations) -> Tensor:
            cosines = functional.normalize(images.features) @ references.T
            return cosines.topk(count).values.mean(1)

        return score
