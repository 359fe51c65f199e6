from typing import ClassVar

from pydantic import PositiveInt
from torch import Tensor, nn

from osal.models.encoder import Standardise, Trainable
from osal.models.model import Backbone, MixedPrecision


class CifarResNet18(Trainable):
    """ResNet-18 with a 3 x 3 stem and no max-pool, trained from pixels (He et al., 2016).

    `width=16` is the quarter-width network in the code of EOAL and EAOA.
    """

    blocks: ClassVar[tuple[int, ...]] = (2, 2, 2, 2)
    expansion: ClassVar[int] = 1

    width: PositiveInt = 64

    def branch(self, inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        """The layers of a block's residual branch. `inputs` and `outputs` count channels."""
        return [*_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3, 1)]

    def block(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        """A residual block, whose shortcut is a 1 x 1 convolution where the maps change shape."""
        shortcut = _normalised(inputs, outputs, 1, stride) if stride > 1 or inputs != outputs else []
        return Block(nn.Sequential(*self.branch(inputs, outputs, stride)), nn.Sequential(*shortcut))

    def backbone(self, input_width: int) -> Backbone:
        widths = [self.width, *(self.width * self.expansion * factor for factor in (1, 2, 4, 8))]
        stages = [
            nn.Sequential(self.block(inputs, outputs, stride), *(self.block(outputs, outputs, 1) for _ in range(n - 1)))
            for inputs, outputs, stride, n in zip(widths, widths[1:], (1, 2, 2, 2), self.blocks, strict=False)
        ]
        early = MixedPrecision(Standardise(), *_normalised(3, self.width, 3, 1), nn.ReLU(), *stages[:2])
        late = MixedPrecision(*stages[2:], nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return Backbone(early, late, widths[-1])


class CifarResNet50(CifarResNet18):
    """ResNet-50 with the same stem, trained from pixels. `width=16` is the network in E2OAL's code."""

    blocks = (3, 4, 6, 3)
    expansion = 4

    def branch(self, inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        narrow = outputs // self.expansion
        squeeze = [*_normalised(inputs, narrow, 1, 1), nn.ReLU(), *_normalised(narrow, narrow, 3, stride), nn.ReLU()]
        return [*squeeze, *_normalised(narrow, outputs, 1, 1)]


class Block(nn.Module):
    """A residual block."""

    def __init__(self, branch: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut

    def forward(self, maps: Tensor) -> Tensor:
        """The ReLU of the sum of the branch and the shortcut."""
        return nn.functional.relu(self.branch(maps) + self.shortcut(maps))


class NarrowShortcut(nn.Conv2d):
    """Strides by slicing. With AVX2, torch's gradient of a strided 1 x 1 kernel on under 8 channels corrupts memory."""

    def forward(self, input: Tensor) -> Tensor:
        """The strided 1 x 1 convolution, done by dropping rows and columns first."""
        return nn.functional.conv2d(input[:, :, :: self.stride[0], :: self.stride[1]], self.weight)


def _normalised(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = NarrowShortcut if kernel == 1 and inputs < 8 else nn.Conv2d
    return [convolution(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]
