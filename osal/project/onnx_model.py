"""A model's frozen encoder, classifier and threshold as one ONNX graph."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from osal.conventions import label_names
from osal.core.predictor import Predictor
from osal.detectors.base import Direct
from osal.errors import OsalError
from osal.models.activations import Activations
from osal.models.embedder import Embedder
from osal.utils.files import replacing


class Deployed(nn.Module):
    """From uint8 RGB pixels, N x size x size x 3, to the label's position, its confidence and the score."""

    def __init__(self, predictor: Predictor, embedder: Embedder, detector: Direct) -> None:
        super().__init__()
        self.predictor = predictor
        self.embedder = embedder
        self.detector = detector
        # As attributes, their weights become part of the graph.
        self.encoder = embedder.network
        self.network = predictor.network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The labels' positions, the confidences and the scores, each of length N."""
        embeddings = self.embedder.from_pixels(pixels.permute(0, 3, 1, 2) / 255)
        features = self.network.features(embeddings)
        scores = self.detector.score(Activations(self.network, features)).float().to(pixels.device)
        labels, confidence = self.predictor.decide_tensors(scores, self.network.classifier(features))
        return labels, confidence, scores


def write_onnx(predictor: Predictor, embedder: Embedder, path: Path) -> None:
    """Write the graph, with its classes, image size and threshold as metadata."""
    recipe = predictor.recipe
    if not isinstance(recipe.detector, Direct):
        raise OsalError(f"the detector {recipe.detector_name} cannot be written as ONNX")
    resizing = embedder.resizing
    example = torch.zeros(2, resizing.size, resizing.size, 3, dtype=torch.uint8, device=recipe.device)
    with _quietly():
        program = torch.onnx.export(
            Deployed(predictor, embedder, recipe.detector).eval(),
            (example,),
            input_names=["pixels"],
            output_names=["label", "confidence", "score"],
            dynamic_shapes=({0: torch.export.Dim("images")},),
            verbose=False,
        )
    assert program
    notes = {
        "classes": label_names(predictor.classes),
        "size": resizing.size,
        "interpolation": resizing.interpolation,
        "bit_depth": resizing.bit_depth,
        "threshold": predictor.threshold.value,
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in notes.items()})
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of operators that the graph does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
