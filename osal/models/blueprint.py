"""The recipe for a new model."""

from dataclasses import dataclass

import torch

from osal.errors import OsalError, first_line
from osal.models.encoder import Encoder
from osal.models.model import Model


@dataclass(frozen=True)
class Blueprint:
    encoder: Encoder
    input_width: int
    neck: int

    def build(self, n_outputs: int) -> Model:
        return Model(self.encoder.backbone(self.input_width), self.neck, n_outputs)

    def with_hidden_layer(self) -> "Blueprint":
        return Blueprint(self.encoder, self.input_width, self.neck or self.encoder.neck)


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OsalError(f"cannot use the device {name!r}: {first_line(error)[:160]}") from None
    return torch.device(name)
