from pydantic import PositiveInt
from torch import Tensor, nn

from osal.config import Training
from osal.models.encoder import Standardise, Trainable
from osal.models.model import Backbone


class ConvNet(Trainable):
    """Three convolutions and a hidden layer, trained from pixels in seconds. The default for small grey images."""

    training = Training(epochs=10, min_steps=200, batch_size=64, lr=6e-3, weight_decay=0.05, shift=0.08)

    width: PositiveInt = 16

    def backbone(self, input_width: int) -> Backbone:
        width = self.width
        early = nn.Sequential(Standardise(), *_stage(3, width), *_stage(width, 2 * width))
        hidden = nn.Linear(4 * width * 9, 8 * width), nn.BatchNorm1d(8 * width), nn.ReLU()
        late = nn.Sequential(*_stage(2 * width, 4 * width), GridPooling(3), nn.Flatten(), *hidden)
        return Backbone(early, late, 8 * width)


class GridPooling(nn.AdaptiveAvgPool2d):
    """Pooling to a fixed grid, skipped where the map has that size already."""

    def forward(self, input: Tensor) -> Tensor:
        """Pool the maps to the grid, unless they have its size already."""
        return input if input.shape[-1] == self.output_size else super().forward(input)


def _stage(inputs: int, outputs: int) -> list[nn.Module]:
    # Pooling comes before normalising, which then has a quarter of the work.
    pool = nn.MaxPool2d(2, ceil_mode=True)
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), pool, nn.BatchNorm2d(outputs), nn.ReLU()]
