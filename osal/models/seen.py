"""One pass of a model over some images, shared by all detectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from osal.conventions import Array
from osal.data.samples import Samples
from osal.models.encoder import Frontend
from osal.models.model import Model


@dataclass(frozen=True, eq=False)
class Seen:
    """`labels` are there for the training images alone, and `samples` is called only for gradients to the pixels."""

    model: Model
    frontend: Frontend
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


def see(model: Model, frontend: Frontend, samples: Samples, inputs: Tensor | None = None) -> Seen:
    inputs = frontend.inputs(samples) if inputs is None else inputs
    return Seen(model, frontend, model.outputs(inputs).features, lambda: samples)
