"""pytorch-ood's detectors, run on the features and logits that osal has computed already."""

import inspect
import json
from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import ConfigDict, PositiveInt
from torch import Tensor, nn

from osal.detectors.base import Detector, Scorer
from osal.errors import OsalError, first_line, not_among
from osal.models.activations import Activations
from osal.registry import Need

ENTRANCES = ("logits", "features", "feature_maps")
FROM_MODEL = {"encoder", "backbone", "model", "head", "w", "b"}
SPATIAL = {"RankFeat"}  # it has an entrance for maps, but pooled features are maps of one pixel


class Adapter(Detector):
    """The base class of detectors that pytorch-ood computes. `method` is the name of its class there."""

    method: str

    def arguments(self, known: Activations) -> dict[str, Any]:
        """Further keywords for the constructor of pytorch-ood's detector, given the labelled knowns."""
        return {}

    def requirements(self) -> Set[Need]:
        needs = {Need.LINEAR_CLASSIFIER} if {"head", "w"} & self._parameters().keys() else set()
        return needs | ({Need.HIDDEN_LAYER} if self._entrance() == "feature_maps" else set())

    def scorer(self, known: Activations) -> Scorer:
        entrance = self._entrance()
        head = known.model.classifier
        parts = {"head": nn.Sequential(nn.Flatten(), head) if entrance == "feature_maps" else head}
        if isinstance(head, nn.Linear):
            parts |= {"w": head.weight, "b": head.bias}  # type: ignore[dict-item]
        supplied = {name: parts.get(name) for name in FROM_MODEL & self._parameters().keys()}

        def take(activations: Activations) -> Tensor:
            if entrance == "logits":
                return activations.logits
            return activations.features if entrance == "features" else activations.features[:, :, None, None]

        try:
            detector = self._class()(**supplied, **self.arguments(known)).to(known.model.device)
            if detector.requires_fit:
                getattr(detector, f"fit_{entrance}")(take(known), torch.tensor(known.labels, device=known.model.device))
        except (ValueError, TypeError, AssertionError, RuntimeError) as error:
            raise OsalError(f"pytorch-ood cannot fit {self.method}: {first_line(error)}") from None
        predict = getattr(detector, f"predict_{entrance}")
        return lambda activations: -predict(take(activations))  # its scores are higher for outliers

    def _class(self) -> Any:
        from pytorch_ood import detector

        classes = dict(inspect.getmembers(detector, inspect.isclass))
        if self.method not in classes:
            raise not_among("pytorch-ood detector", self.method, classes)
        return classes[self.method]

    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self._class()).parameters)

    def _entrance(self) -> str:
        for entrance in ENTRANCES:
            if hasattr(self._class(), f"predict_{entrance}") and self.method not in SPATIAL:
                return entrance
        raise OsalError(f"pytorch-ood's {self.method} needs more of a network than its pooled features and logits")


class PytorchOod(Adapter):
    """Any pytorch-ood detector of features or logits, such as `pytorch-ood:method=GEN:gamma=0.1`."""

    model_config = ConfigDict(extra="allow")

    def requirements(self) -> Set[Need]:
        parameters = {name: each for name, each in self._parameters().items() if name not in FROM_MODEL}
        for name in self.model_extra or {}:
            if name not in parameters:
                raise not_among(f"option of {self.method}", name, parameters)
        return super().requirements()

    def arguments(self, known: Activations) -> dict[str, Any]:
        return {name: _from_text(value) for name, value in (self.model_extra or {}).items()}


class Knn(Adapter):
    """Minus the distance to the k-th nearest known training image, on unit features (Sun et al., 2022; pytorch-ood).

    By default k is 50, or a tenth of the labels per class if that is less.
    """

    method: str = "KNN"
    k: PositiveInt | None = None

    def arguments(self, known: Activations) -> dict[str, Any]:
        count, n_classes = known.logits.shape
        return {"k": min(self.k or int(np.clip(count // (10 * n_classes), 1, 50)), count)}


class Vim(Adapter):
    """Energy less the scaled residual outside the features' principal subspace (Wang et al., 2022; pytorch-ood).

    By default the subspace has half as many dimensions as there are features, or labels if those are fewer.
    """

    method: str = "ViM"
    dimensions: PositiveInt | None = None

    def arguments(self, known: Activations) -> dict[str, Any]:
        return {"d": self.dimensions or max(1, min(known.features.shape) // 2)}


class Mahalanobis(Adapter):
    """Minus the Mahalanobis distance to the nearest class mean (Lee et al., 2018; pytorch-ood).

    Departure: features are first projected on the principal axes that the labels suffice to estimate, since
    pytorch-ood inverts the covariance as it is.
    """

    method: str = "Mahalanobis"

    def scorer(self, known: Activations) -> Scorer:
        assert known.labels is not None
        classes, labels = np.unique(known.labels, return_inverse=True)
        _, spreads, axes = torch.linalg.svd((known.features - known.features.mean(0)).cpu(), full_matrices=False)
        count = min(int((spreads > 3e-3 * spreads[0]).sum()), (len(labels) - len(classes)) // 2)
        projection = axes[: max(count, 1)].T.to(known.features)
        scorer = super().scorer(replace(known, features=known.features @ projection, labels=labels))
        return lambda activations: scorer(replace(activations, features=activations.features @ projection))


class RelativeMahalanobis(Mahalanobis):
    """The Mahalanobis score, less that of one Gaussian over all classes (Ren et al., 2021; pytorch-ood)."""

    method: str = "RMD"


def _from_text(value: Any) -> Any:
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value
