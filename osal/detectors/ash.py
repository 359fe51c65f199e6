from abc import abstractmethod

import torch
from torch import Tensor

from osal.detectors.base import Direct, Percentile, precise
from osal.models.activations import Activations
from osal.registry import Need


class Ash(Direct):
    """Activation shaping: the energy after all but each image's largest features are set to zero."""

    needs = frozenset({Need.HIDDEN_LAYER, Need.LINEAR_CLASSIFIER})

    percentile: Percentile = 90

    @abstractmethod
    def shape(self, kept: Tensor, total: Tensor) -> Tensor:
        """New values for the kept features, given the sum of all."""

    def score(self, activations: Activations) -> Tensor:
        features = precise(activations.features)
        head = activations.model.linear_classifier
        width = features.shape[1]
        kept, columns = features.topk(max(1, width - round(width * self.percentile / 100)))
        shaped = torch.zeros_like(features).scatter(1, columns, self.shape(kept, features.sum(1, keepdim=True)))
        return (shaped @ precise(head.weight).T + precise(head.bias)).logsumexp(1)


class AshP(Ash):
    """The energy of each image's largest features, unchanged (Djurisic et al., 2023)."""

    def shape(self, kept: Tensor, total: Tensor) -> Tensor:
        return kept


class AshB(Ash):
    """The energy of each image's k largest features, all set to sum(f) / k (Djurisic et al., 2023)."""

    def shape(self, kept: Tensor, total: Tensor) -> Tensor:
        return (total / kept.shape[1]).expand_as(kept)


class AshS(Ash):
    """The energy of each image's largest features, times exp(sum(f) / their sum) (Djurisic et al., 2023)."""

    def shape(self, kept: Tensor, total: Tensor) -> Tensor:
        return kept * (total / kept.sum(1, keepdim=True)).nan_to_num(0.0).exp()
