"""One pass of a model over some images, shared by all detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from osal.conventions import Array
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.models.encoder import Preprocessor
from osal.models.model import Model
from osal.utils.progress import track

GRADIENT_BATCH = 16


@dataclass(frozen=True, eq=False)
class Activations:
    """What a detector is given of N images. A slice of it, such as `activations[:64]`, has only those images.

    Attributes:
        model: The trained network.
        features: What its classifier takes, N x width.
        labels: Each image's class, as N positions. Only the training images have them.
        images: Gives the images themselves. It is called only for gradients on the pixels.

    Example:
        ```python
        def score(self, activations):
            return activations.logits.amax(1) * activations.features.norm(dim=1)
        ```
    """

    model: Model
    features: Tensor
    labels: Array | None = None
    images: Callable[[], tuple[Preprocessor, Samples]] | None = None

    @cached_property
    def logits(self) -> Tensor:
        """The classifier's outputs, N x C."""
        logits: Tensor = self.model.classifier(self.features)
        return logits

    @property
    def predictions(self) -> Array:
        """Each image's likeliest known class, as a position."""
        return self.logits.argmax(1).cpu().numpy()

    def labelled(self, labels: Array) -> "Activations":
        """The same activations, with these labels."""
        return replace(self, labels=labels)

    def __getitem__(self, rows: slice) -> "Activations":
        def images() -> tuple[Preprocessor, Samples]:
            preprocessor, samples = self._require_images()
            return preprocessor, samples[rows]

        labels = None if self.labels is None else self.labels[rows]
        return Activations(self.model, self.features[rows], labels, images)

    def nudged(self, objective: Callable[["Activations"], Tensor], steps: Sequence[float]) -> list["Activations"]:
        """Move the pixels along the sign of a gradient, as ODIN does. A detector that calls this needs `Need.PIXELS`.

        Args:
            objective: A function from the activations of B images to the B values that are to rise.
            steps: How far to move, in units of pixels between 0 and 1.

        Returns:
            The images' activations after each of the steps.
        """
        if not any(steps):
            return [self for _ in steps]
        preprocessor, samples = self._require_images()

        def encode(pixels: Tensor) -> Tensor:
            return self.model.features(preprocessor.from_pixels(pixels))

        batches = []
        for start in track(range(0, len(samples), GRADIENT_BATCH), "Taking gradients"):
            pixels = preprocessor.pixels(samples[start : start + GRADIENT_BATCH]).to(self.model.device) / 255
            with torch.enable_grad():
                value = objective(replace(self, features=encode(pixels.requires_grad_()))).sum()
                direction = torch.autograd.grad(value, pixels)[0].sign()
            with torch.no_grad():
                batches.append([encode(pixels + step * direction) for step in steps])
        return [replace(self, features=torch.cat(parts)) for parts in zip(*batches, strict=True)]

    def _require_images(self) -> tuple[Preprocessor, Samples]:
        if self.images is None:
            raise OsalError("this detector takes a gradient on pixels, and the model has only these images' embeddings")
        return self.images()
