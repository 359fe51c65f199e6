"""A fitted model as one safetensors file: its tensors, with everything else as JSON in the header."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from osal.core.calibration import Calibration, Threshold
from osal.core.predictor import Predictor
from osal.core.recipe import Recipe
from osal.errors import OsalError
from osal.models.activations import Activations
from osal.utils.files import replacing

FORMAT = 1
HEADER = "osal"
NETWORK = "network."


def save(predictor: Predictor, path: Path, *, numeric: bool, columns: list[str]) -> None:
    """Write the model, over an earlier model only. The keywords are those of `OpenSetClassifier.around`."""
    if path.exists() and _notes(path) is None:
        raise OsalError(f"{path} exists, and is no saved model; choose another path")
    predictor = predictor.detached()
    tensors = {NETWORK + name: weights for name, weights in predictor.network.state_dict().items()}
    tensors |= {"features": predictor.training.features, "labels": torch.tensor(predictor.training.labels)}
    notes = {
        "format": FORMAT,
        "settings": predictor.recipe.storable_settings(),
        "encoder_weights": predictor.recipe.preprocessor.weights_digest,
        "classes": predictor.classes,
        "numeric": numeric,
        "columns": columns,
        **calibration_facts(predictor),
    }
    packed = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(packed, {HEADER: json.dumps(notes)}))


def load(path: Path, overrides: Mapping[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    """The model, and the keywords that `save` was given. `overrides` are settings, such as the device."""
    notes = _notes(path)
    if notes is None:
        raise OsalError(f"{path} is no model that osal saved")
    if notes["format"] != FORMAT:
        raise OsalError(f"{path} has format {notes['format']}, and this version of osal reads format {FORMAT}")
    tensors = safetensors.torch.load(path.read_bytes())  # not mapped, or Windows could not replace the file
    weights = {name.removeprefix(NETWORK): each for name, each in tensors.items() if name.startswith(NETWORK)}
    recipe = Recipe.stored(notes["settings"], notes["encoder_weights"], overrides)
    keywords = {"numeric": notes["numeric"], "columns": notes.get("columns", [])}
    return restored(recipe, notes, weights, tensors), keywords


def calibration_facts(predictor: Predictor) -> dict[str, Any]:
    """What `restored` needs besides the classes and the tensors, as JSON values."""
    return {
        "input_width": predictor.input_width,
        "calibration": asdict(predictor.calibration),
        "threshold": asdict(predictor.threshold),
    }


def restored(
    recipe: Recipe, facts: Mapping[str, Any], weights: dict[str, Tensor], training: Mapping[str, Tensor]
) -> Predictor:
    """A predictor from its stored parts. `training` holds the `features` and `labels` of the known training images."""
    network = recipe.restore(facts["input_width"], len(facts["classes"]), weights)
    activations = Activations(network, training["features"].to(recipe.device), training["labels"].numpy())
    calibration = Calibration(**facts["calibration"])
    # A run of an earlier release stores none, as it knew only this rule.
    stored = facts.get("threshold")
    threshold = Threshold(**stored) if stored else calibration.threshold_keeping(recipe.rule.accept)
    return Predictor(recipe, facts["classes"], facts["input_width"], activations, calibration, threshold)


def _notes(path: Path) -> dict[str, Any] | None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes: dict[str, Any] = json.loads((file.metadata() or {})[HEADER])
    except (safetensors.SafetensorError, OSError, KeyError, ValueError):
        return None
    return notes
