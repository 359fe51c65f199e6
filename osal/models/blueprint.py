"""The recipe for a new model."""

from dataclasses import dataclass

from osal.models.encoder import Encoder
from osal.models.model import Model


@dataclass(frozen=True)
class Blueprint:
    """What a new model is built from. `neck` is the width of its ReLU layer, or 0 for none."""

    encoder: Encoder
    input_width: int
    neck: int

    def build(self, n_outputs: int) -> Model:
        """A new model whose classifier gives `n_outputs` logits."""
        return Model(self.encoder.backbone(self.input_width), self.neck, n_outputs)

    def with_hidden_layer(self) -> "Blueprint":
        """The same blueprint, with a neck of the encoder's usual width if it has none."""
        return Blueprint(self.encoder, self.input_width, self.neck or self.encoder.neck)
