"""The network that learners train and detectors read."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from osal.conventions import Generator
from osal.errors import OsalError
from osal.models.devices import batch_size, has_bfloat16, in_batches

DIVERGED = "training diverged, and the model's outputs are not finite; try a lower training.lr"


class Backbone(nn.Module):
    """Inputs to features, in two stages so that images can be mixed in between."""

    def __init__(self, early: nn.Module, late: nn.Module, width: int) -> None:
        super().__init__()
        self.early = early
        self.late = late
        self.width = width

    def adapt(self, pool: Tensor) -> None:
        """Take statistics from the pool before training."""

    def forward(self, inputs: Tensor) -> Tensor:
        """The features of the inputs, N x width, through the early and the late stage."""
        features: Tensor = self.late(self.early(inputs))
        return features


class MixedPrecision(nn.Sequential):
    """Layers that train in bfloat16 where the device has it. They score without it, as ODIN's step is small."""

    def forward(self, input: Tensor) -> Tensor:
        """Run the layers, in bfloat16 while training on a device that has it."""
        is_halved = self.training and has_bfloat16(input.device)
        with torch.autocast(input.device.type, torch.bfloat16, cache_enabled=False) if is_halved else nullcontext():
            for layer in self:
                input = layer(input)
        return input.float() if input.ndim == 2 else input  # maps go on to the next stage, and features to the heads


class WithOwnWeights(nn.Sequential):
    """Layers that came with their weights. They are not drawn anew, and learn at `training.encoder_rate`."""

    @classmethod
    def parameters_in(cls, network: nn.Module) -> set[nn.Parameter]:
        """The parameters of every part of the network that is of this class."""
        return {each for part in network.modules() if isinstance(part, cls) for each in part.parameters()}


class Centring(nn.Module):
    """Subtracts the pool's mean from embeddings, and scales them to length 1."""

    centre: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Subtract the centre from each embedding, and scale it to length 1."""
        return functional.normalize(embeddings - self.centre)


class UnitSphere(Backbone):
    """All that a frozen encoder leaves to do: centre its embeddings on the pool and scale them to length 1."""

    early: Centring

    def __init__(self, width: int) -> None:
        super().__init__(Centring(width), nn.Identity(), width)

    def adapt(self, pool: Tensor) -> None:
        self.early.centre.copy_(pool.mean(0))


class Model(nn.Module):
    """The torch module that a learner trains and a detector reads. Calling it on N inputs gives logits, N x C.

    Inputs are a frozen encoder's embeddings, N x D, or pixels, N x 3 x size x size.

    Args:
        backbone: The part of the encoder that is trained. For a frozen encoder it only centres and scales.
        neck: The width of a ReLU layer after the backbone, or 0 for none.
        n_classes: The number of known classes, C.

    Attributes:
        width: The number of features.
        classifier: The module from features, N x width, to logits, N x C.
        heads: Further modules on the features, by name. A learner adds them in its `build`.

    Example:
        ```python
        features = model.features(task.inputs[task.known])
        logits = model.classifier(features)
        ```
    """

    def __init__(self, backbone: Backbone, neck: int, n_classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.width = neck or backbone.width
        self.neck: nn.Module = nn.Identity()
        if neck:
            scale = nn.RMSNorm(backbone.width, elementwise_affine=False)
            self.neck = nn.Sequential(scale, nn.Linear(backbone.width, neck), nn.ReLU())
        self.classifier: nn.Module = nn.Linear(self.width, n_classes)
        self.heads = nn.ModuleDict()

    @property
    def device(self) -> torch.device:
        """The device that holds its weights."""
        return next(self.parameters()).device

    @property
    def linear_classifier(self) -> nn.Linear:
        """The classifier, for a method that declares that it needs a linear one. Its weight is C x width."""
        assert isinstance(self.classifier, nn.Linear)
        return self.classifier

    def place(self, device: torch.device) -> "Model":
        """Move the model to a device, in the memory layout that is quickest for it."""
        # A user's layers may call `view`, which fails on what channels-last weights give.
        layout = torch.preserve_format if WithOwnWeights.parameters_in(self) else torch.channels_last
        self.to(device, memory_format=layout)  # type: ignore[call-overload]
        return self

    def features(self, inputs: Tensor) -> Tensor:
        """Pass a batch through the backbone and the neck, with gradients.

        Args:
            inputs: N embeddings or images, on the model's device.

        Returns:
            What the classifier takes, N x width.
        """
        features: Tensor = self.neck(self.backbone(inputs))
        return features

    def forward(self, inputs: Tensor) -> Tensor:
        """The classifier's logits, N x outputs."""
        logits: Tensor = self.classifier(self.features(inputs))
        return logits

    @torch.no_grad()
    def outputs(self, inputs: Tensor) -> "Outputs":
        """Pass any number of inputs through the model in batches, in evaluation mode and without gradients.

        Args:
            inputs: N embeddings or images.

        Returns:
            Their `features`, N x width, and their `logits`, N x C.
        """
        features = self.read(inputs, lambda features: features)
        logits = self.classifier(features)
        if not logits.isfinite().all():
            raise OsalError(DIVERGED)
        return Outputs(features, logits)

    @torch.no_grad()
    def read(self, inputs: Tensor, reading: Callable[[Tensor], Tensor]) -> Tensor:
        """As `outputs`, but keep only what a function makes of each batch's features, which saves memory.

        Args:
            inputs: N embeddings or images.
            reading: A function from B x width features to a tensor with B rows.

        Returns:
            Its results for all inputs, with N rows.
        """
        was_training = self.training
        self.eval()
        size = batch_size(256 if inputs.ndim > 2 else 2048, self.device)
        readings = in_batches(lambda batch: reading(self.features(batch)), inputs, size, self.device)
        self.train(was_training)
        return readings


@dataclass(frozen=True, eq=False)
class Outputs:
    """A model's features, N x width, and logits, N x C."""

    features: Tensor
    logits: Tensor


def torch_generator(rng: Generator, device: torch.device | str = "cpu") -> torch.Generator:
    """A generator for torch on the device, seeded by one draw from `rng`."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


@torch.no_grad()
def initialise(network: nn.Module, rng: Generator) -> None:
    """Redraw the weights from `rng`, as torch would from its global generator."""
    source = torch_generator(rng)
    kept = WithOwnWeights.parameters_in(network)
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and kept.isdisjoint(layer.parameters()):
            bound = 1 / math.sqrt(layer.weight[0].numel())
            for parameter in layer.parameters():
                parameter.copy_(torch.empty(parameter.shape).uniform_(-bound, bound, generator=source))
