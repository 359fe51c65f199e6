"""What stands between images and the part of a model that is trained."""

from abc import ABC, abstractmethod
from collections.abc import Set
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from osal import registry
from osal.config import Choice, Training
from osal.data.images import SMALL, Resizing
from osal.data.pixels import FULL_DEPTH
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.models.model import Backbone, UnitSphere
from osal.registry import Method, Need
from osal.utils.blocks import blocks, joined
from osal.utils.progress import track


class Preprocessor(ABC):
    """An encoder in use: it turns images into a model's inputs, which are embeddings or uint8 pixels."""

    resizing: Resizing
    weights_digest = ""

    @abstractmethod
    def inputs(self, samples: Samples) -> Tensor:
        """The model's inputs, with a row for each sample."""

    def pixels(self, samples: Samples) -> Tensor:
        """The images as one tensor, at the encoder's size. Embeddings are refused."""
        if samples.embedded:
            raise OsalError("this encoder takes images, and the data holds embeddings")
        return self.resizing(samples.at_depth(self.resizing.bit_depth).items)

    def from_pixels(self, pixels: Tensor) -> Tensor:
        """Inputs from pixels between 0 and 1, differentiably."""
        return pixels


class Encoder(Method):
    """The base class of what turns images into features, whether it is frozen or trained."""

    provides: ClassVar[Set[Need]]
    training: ClassVar[Training]
    detector: ClassVar[str]  # for a learner that has none of its own; docs/results.md has the measurement
    neck: ClassVar[int]  # the width of the neck, for a method that needs a hidden layer

    @abstractmethod
    def default_size(self, source_size: int) -> int | None:
        """The side of the images that it sees, given that of the training images (0 for photos)."""

    def default_training(self) -> Training:
        """The values for the training settings that the user leaves unset."""
        return self.training

    def fitting_size(self, size: int) -> int:
        """The side to use in place of this one, so that the encoder sees the whole frame."""
        return size

    @abstractmethod
    def open(self, size: int, source_size: int, device: torch.device, bit_depth: int = FULL_DEPTH) -> Preprocessor:
        """The preprocessor that turns images into this encoder's inputs at this size."""

    @abstractmethod
    def backbone(self, input_width: int) -> Backbone:
        """A new, untrained backbone."""


class Frozen(Encoder):
    """An encoder that runs once; only what follows it is trained."""

    detector = "energy"
    neck = 256
    training = Training(epochs=10, min_steps=150, batch_size=128, lr=2e-3, weight_decay=0.05, dropout=0.2)

    def backbone(self, input_width: int) -> Backbone:
        return UnitSphere(input_width)


class Trainable(Encoder):
    """An encoder that learns from pixels, from random weights."""

    provides = frozenset({Need.PIXELS, Need.HIDDEN_LAYER})
    detector = "vim"
    neck = 0
    training = Training(epochs=100, min_steps=1000, batch_size=128, optimizer="sgd", lr=0.1, weight_decay=5e-4)

    def default_size(self, source_size: int) -> int:
        return max(source_size, 8) if source_size else SMALL

    def open(self, size: int, source_size: int, device: torch.device, bit_depth: int = FULL_DEPTH) -> Preprocessor:
        return RawPixels(Resizing(size, source_size, bit_depth=bit_depth))


class RawPixels(Preprocessor):
    """Only resizes images, for an encoder that is trained on their pixels."""

    def __init__(self, resizing: Resizing) -> None:
        self.resizing = resizing

    def inputs(self, samples: Samples) -> Tensor:
        samples = samples.at_depth(self.resizing.bit_depth)
        parts = (self.pixels(samples[block]) for block in track(blocks(len(samples), 1024), "Loading images"))
        channels_last = joined((part.permute(0, 2, 3, 1).numpy() for part in parts), len(samples))
        return torch.from_numpy(channels_last).permute(0, 3, 1, 2)


class Standardise(nn.Module):
    """The first layer of a trainable encoder. It takes uint8 pixels, or floats between 0 and 1."""

    def forward(self, pixels: Tensor) -> Tensor:
        """Bring uint8 pixels, or floats from 0 to 1, to the range from -2 to 2."""
        scale = 4 / 255 if pixels.dtype == torch.uint8 else 4.0
        return (pixels * scale - 2).contiguous(memory_format=torch.channels_last)


def find_encoder(name: str) -> Encoder:
    """A registered encoder; any other name is a timm model or a folder that holds one."""
    registered = Choice.model_validate(name).name in registry.METHODS["encoder"]
    encoder: Encoder = registry.create("encoder", name if registered else Choice(name="timm", model=name))
    return encoder


def locate_encoder(name: str) -> str:
    """A name for the encoder that holds in any working directory."""
    is_folder = name not in registry.METHODS["encoder"] and Path(name).is_dir()
    return str(Path(name).absolute()) if is_folder else name
