"""A finished run's model, in its store and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from osal.config import Settings
from osal.core import saving
from osal.core.fitting import Fit
from osal.core.predictor import Predictor
from osal.core.recipe import Recipe
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.benchmarks import Classes
from osal.storage.store import Store


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """`split` reads the run's data again, which is done only if something asks for its images."""

    predictor: Predictor
    classes: Classes
    split: Callable[[], Split]


def save_model(fit: Fit, store: Store) -> None:
    """Store what the last round's network needs to decide on images."""
    training = fit.predictor.training
    arrays = {"features": training.features, "labels": training.labels, "positions": fit.training_positions}
    store.save("known", {name: torch.as_tensor(values) for name, values in arrays.items()})
    store.note(**saving.calibration_facts(fit.predictor))


def load_run(folder: Path, overrides: Mapping[str, Any]) -> FinishedRun:
    """`overrides` are settings, such as the device."""
    with Store.read(folder) as store:
        facts = store.require("run").facts()
        weights, _ = store.load("model")
        training, _ = store.load("known")
    if not (facts.get("calibration") and weights and training):
        raise OsalError(f"the run in {folder} has no final model; `osal resume` finishes it")

    @cache
    def split() -> Split:
        settings = Settings.parse(facts["settings"])
        again = make_split(settings)
        if again.fingerprint() != facts["data"]:
            raise OsalError(f"{settings.data} has changed since {folder} was trained")
        return again

    recipe = Recipe.stored(facts["settings"], facts["encoder_weights"][0], overrides)
    predictor = saving.restored(recipe, facts, weights, training)
    positions = training["positions"].numpy()
    with_images = replace(predictor.training, images=lambda: (recipe.preprocessor, split().pool[positions]))
    classes = Classes(facts["classes"], facts["data_classes"])
    return FinishedRun(replace(predictor, training=with_images), classes, split)
