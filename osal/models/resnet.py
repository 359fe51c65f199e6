from pydantic import PositiveInt
from torch import Tensor, nn

from osal.models.encoder import Standardise, Trainable
from osal.models.model import Backbone


class CifarResNet18(Trainable):
    """ResNet-18 with a 3 x 3 stem and no max-pool, trained from pixels (He et al., 2016).

    `width=16` is the quarter-width network in the code of EOAL and EAOA.
    """

    width: PositiveInt = 64

    def backbone(self, input_width: int) -> Backbone:
        widths = [self.width * factor for factor in (1, 1, 2, 4, 8)]
        stages = [
            nn.Sequential(Block(inputs, outputs, stride), Block(outputs, outputs, 1))
            for inputs, outputs, stride in zip(widths, widths[1:], (1, 2, 2, 2), strict=False)
        ]
        early = nn.Sequential(Standardise(), *_normalised(3, self.width, 3, 1), nn.ReLU(), *stages[:2])
        late = nn.Sequential(*stages[2:], nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return Backbone(early, late, widths[-1])


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Sequential(*_normalised(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return nn.functional.relu(self.branch(maps) + self.shortcut(maps))


def _normalised(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]
