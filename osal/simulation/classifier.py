"""A run's final product: a model that gives a class or "unknown"."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import torch

from osal.config import Settings
from osal.data.samples import Samples
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.benchmarks import Classes
from osal.evaluation.calibration import Calibration
from osal.models.activations import Activations
from osal.simulation.setup import Setup
from osal.storage.store import Store


@dataclass(frozen=True, eq=False)
class Classifier:
    """`known` holds the model, with its features of the images that it was trained on. `split` reads the data."""

    setup: Setup
    classes: Classes
    known: Activations
    calibration: Calibration
    input_width: int
    split: Callable[[], Split]

    def save(self, store: Store, positions: list[int]) -> None:
        tensors = {"features": self.known.features, "labels": self.known.labels, "positions": positions}
        store.save("known", {name: torch.as_tensor(values) for name, values in tensors.items()})
        store.note(calibration=asdict(self.calibration), input_width=self.input_width)

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> "Classifier":
        """The training data is read again only if something asks for its images."""
        with Store.read(folder) as store:
            facts = store.require("run").facts()
            (weights, _), (known, _) = store.load("model"), store.load("known")
        if "calibration" not in facts or not weights or not known:
            raise OsalError(f"the run in {folder} has no final model; `osal resume` finishes it")
        settings = Settings.parse(facts["settings"] | {"device": device})
        setup, classes = Setup.of(settings), Classes(facts["classes"], facts["data_classes"])
        preprocessor = setup.open_preprocessor()
        if preprocessor.weights_digest != facts["encoder_weights"][0]:
            raise OsalError(f"the weights of {settings.encoder} are not those that {folder} was trained on")

        @cache
        def split() -> Split:
            if (again := make_split(settings)).fingerprint() != facts["data"]:
                raise OsalError(f"{settings.data} has changed since {folder} was trained")
            return again

        model = setup.learner.restore(setup.blueprint(facts["input_width"]), len(classes.known), weights, setup.device)
        features, positions = known["features"].to(setup.device), known["positions"].numpy()
        seen = Activations(model, preprocessor, features, lambda: split().pool[positions], known["labels"].numpy())
        return cls(setup, classes, seen, Calibration(**facts["calibration"]), facts["input_width"], split)

    def inputs(self, samples: Samples) -> torch.Tensor:
        inputs = self.known.preprocessor.inputs(samples)
        if inputs.shape[1] != self.input_width:
            raise OsalError(f"the model takes embeddings of width {self.input_width}, not {inputs.shape[1]}")
        return inputs

    def see(self, samples: Samples, inputs: torch.Tensor) -> Activations:
        features = self.known.model.outputs(inputs).features
        return replace(self.known, features=features, samples=lambda: samples, labels=None)
