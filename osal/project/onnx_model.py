"""A project's encoder, classifier and threshold as one ONNX graph."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from osal.conventions import label_names
from osal.detectors.base import Direct
from osal.errors import OsalError
from osal.models.embedder import Embedder
from osal.project.decisions import Judge, seen_by
from osal.utils.files import replacing


class Deployed(nn.Module):
    """From uint8 RGB pixels, N x size x size x 3, to the label's position, its confidence and the score."""

    def __init__(self, judge: Judge, embedder: Embedder, detector: Direct) -> None:
        super().__init__()
        self.judge, self.embedder, self.detector = judge, embedder, detector
        self.network, self.model = embedder.network, judge.model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        seen = seen_by(self.model, self.model.features(self.embedder.from_pixels(pixels.permute(0, 3, 1, 2) / 255)))
        scores = self.detector.score(seen).float().to(pixels.device)
        return (*self.judge.decide(scores, self.model.classifier(seen.features)), scores)


def write_onnx(judge: Judge, path: Path) -> None:
    embedder, detector = judge.pool.project.preprocessor, judge.setup.detector
    assert isinstance(embedder, Embedder)
    if not isinstance(detector, Direct):
        raise OsalError(f"the detector {judge.setup.settings.detector} cannot be written as ONNX")
    size = embedder.resizing.size
    example = torch.zeros(2, size, size, 3, dtype=torch.uint8, device=judge.setup.device)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Deployed(judge, embedder, detector).eval(),
            (example,),
            input_names=["pixels"],
            output_names=["label", "confidence", "score"],
            dynamic_shapes=({0: torch.export.Dim("images")},),
            verbose=False,
        )
    assert program
    notes = {
        "classes": label_names(judge.log.classes),
        "size": size,
        "interpolation": embedder.resizing.interpolation,
        "threshold": judge.threshold,
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in notes.items()})
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)
