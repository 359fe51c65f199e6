"""One pass of a model over some images, shared by all detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from osal.conventions import Array
from osal.data.samples import Samples
from osal.models.encoder import Preprocessor
from osal.models.model import Model
from osal.utils.progress import track

GRADIENT_BATCH = 16


@dataclass(frozen=True, eq=False)
class Activations:
    """`labels` are there for the training images alone, and `samples` is called only for gradients to the pixels."""

    model: Model
    preprocessor: Preprocessor
    features: Tensor
    samples: Callable[[], Samples]
    labels: Array | None = None

    @cached_property
    def logits(self) -> Tensor:
        logits: Tensor = self.model.classifier(self.features)
        return logits

    @property
    def predictions(self) -> Array:
        return self.logits.argmax(1).cpu().numpy()

    def __getitem__(self, rows: slice) -> "Activations":
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, features=self.features[rows], samples=lambda: self.samples()[rows], labels=labels)

    def nudged(self, objective: Callable[["Activations"], Tensor], steps: Sequence[float]) -> list["Activations"]:
        """The images seen again after each step along the sign of the objective's gradient on the pixels."""
        if not any(steps):
            return [self for _ in steps]
        samples, batches = self.samples(), []
        for start in track(range(0, len(samples), GRADIENT_BATCH), "Taking gradients"):
            pixels = self.preprocessor.pixels(samples[start : start + GRADIENT_BATCH]).to(self.model.device) / 255
            with torch.enable_grad():
                value = objective(replace(self, features=self._encode(pixels.requires_grad_()))).sum()
                direction = torch.autograd.grad(value, pixels)[0].sign()
            with torch.no_grad():
                batches.append([self._encode(pixels + step * direction) for step in steps])
        return [replace(self, features=torch.cat(parts)) for parts in zip(*batches, strict=True)]

    def _encode(self, pixels: Tensor) -> Tensor:
        return self.model.features(self.preprocessor.from_pixels(pixels))
