"""An encoder that comes with its weights, and is trained further."""

import copy
from functools import cached_property

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from osal.config import Training
from osal.data.images import Resizing
from osal.data.pixels import FULL_DEPTH
from osal.models.encoder import Encoder, Preprocessor, RawPixels
from osal.models.model import Backbone, MixedPrecision, WithOwnWeights
from osal.models.module import Module
from osal.models.pretrained import Pretrained, description_of, probe
from osal.registry import Need


class FineTuned(Encoder):
    """A timm model or a user's module under `finetune`. Each training starts from the weights that it came with."""

    provides = frozenset({Need.PIXELS})
    detector = "energy"
    neck = 256
    training = Training(epochs=10, min_steps=100, batch_size=32, lr=3e-3, weight_decay=0.05, encoder_rate=0.01)

    pretrained: Pretrained
    size: PositiveInt

    def default_training(self) -> Training:
        """A user's module may have random weights, which need the classifier's own learning rate."""
        if isinstance(self.pretrained, Module):
            return self.training.model_copy(update={"lr": 1e-3, "min_steps": 200, "encoder_rate": 1.0})
        return self.training

    def default_size(self, source_size: int) -> int:
        return self.size

    def open(self, size: int, source_size: int, device: torch.device, bit_depth: int = FULL_DEPTH) -> Preprocessor:
        description = self.pretrained.describe(size)
        pixels = RawPixels(Resizing(size, source_size, description.interpolation, bit_depth))
        pixels.weights_digest = description.weights_digest
        return pixels

    def backbone(self, input_width: int) -> Backbone:
        start, width = self._start
        network = copy.deepcopy(start)
        return Backbone(WithOwnWeights(MixedPrecision(network)), nn.Identity(), width)

    @cached_property
    def _start(self) -> tuple[nn.Module, int]:
        """The network behind its normalisation, and the width of its features."""
        network = self.pretrained.load(self.size)
        # Layers that the user froze stay frozen, unless that would leave nothing to train.
        if not any(parameter.requires_grad for parameter in network.parameters()):
            network.requires_grad_(True)
        description = description_of(network)
        width = probe(network, self.size).shape[1]
        return nn.Sequential(Normalisation(description.mean, description.std), network), width


class Normalisation(nn.Module):
    """From uint8 pixels, or floats between 0 and 1, to what a pretrained network expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("std", torch.tensor(std)[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        """Standardise uint8 pixels, or floats from 0 to 1, by the encoder's mean and deviation."""
        values = pixels / 255 if pixels.dtype == torch.uint8 else pixels
        # A user's layers may call `view`, which fails on a channels-last tensor.
        return ((values - self.mean) / self.std).contiguous()
