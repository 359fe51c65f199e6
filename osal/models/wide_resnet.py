from pydantic import PositiveInt
from torch import Tensor, nn

from osal.models.encoder import Standardise, Trainable
from osal.models.model import Backbone, MixedPrecision

BLOCKS_PER_STAGE = 4  # depth 28 = 6 x 4 + 4


class WideResNet(Trainable):
    """WRN-28-2, trained from pixels (Zagoruyko and Komodakis, 2016). `widen=10` gives WRN-28-10."""

    widen: PositiveInt = 2

    def backbone(self, input_width: int) -> Backbone:
        widths = [16, *(self.widen * width for width in (16, 32, 64))]
        stages = [
            nn.Sequential(
                WideBlock(inputs, width, stride), *(WideBlock(width, width, 1) for _ in range(BLOCKS_PER_STAGE - 1))
            )
            for inputs, width, stride in zip(widths, widths[1:], (1, 2, 2), strict=False)
        ]
        early = MixedPrecision(Standardise(), nn.Conv2d(3, 16, 3, padding=1, bias=False), *stages[:2])
        late = MixedPrecision(stages[2], _activation(widths[-1]), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return Backbone(early, late, widths[-1])


class WideBlock(nn.Module):
    """A pre-activation block."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activation = _activation(inputs)
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            _activation(outputs),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None

    def forward(self, maps: Tensor) -> Tensor:
        """The branch plus the shortcut. A projection sees the activated maps, and the identity the raw ones."""
        active = self.activation(maps)
        total: Tensor = self.branch(active) + (maps if self.projection is None else self.projection(active))
        return total


def _activation(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU())
