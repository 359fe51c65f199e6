"""Random changes to a whole batch at once, on the device that holds it."""

import torch
from torch import Tensor

from osal.config import Training


def augment(inputs: Tensor, training: Training, source: torch.Generator) -> Tensor:
    """Shift and mirror pixels; drop coordinates of embeddings."""
    if inputs.ndim == 4:
        return _shift_and_flip(inputs, round(training.shift * inputs.shape[-1]), training.flip, source)
    if not training.dropout:
        return inputs
    # One mask for each of a few groups: drawing a mask for every row would cost more than the step.
    masks = torch.rand(8, inputs.shape[1], generator=source, device=inputs.device) >= training.dropout
    return inputs * (masks / (1 - training.dropout))[torch.arange(len(inputs), device=inputs.device) % 8]


def _shift_and_flip(pixels: Tensor, reach: int, flip: bool, source: torch.Generator) -> Tensor:
    count = len(pixels)
    side = pixels.shape[-1]
    device = pixels.device
    offsets = torch.randint(-reach, reach + 1, (2, count, 1), generator=source, device=device)
    rows, columns = (torch.arange(side, device=device) + offsets).clamp(0, side - 1)
    if flip:
        columns = torch.where(torch.rand(count, 1, generator=source, device=device) < 0.5, columns.flip(1), columns)
    images = torch.arange(count, device=device)[:, None, None]
    return pixels.permute(0, 2, 3, 1)[images, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)
