"""Simulated labelling: the loop, with held-back labels as the oracle."""

import itertools
import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from torch import Tensor

from osal.config import Settings, load_settings
from osal.conventions import Array
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.metrics import METRICS, scood_metrics
from osal.experiments import plots
from osal.experiments.setup import Setup, check_names, resolve, using_threads
from osal.files import replacing, write_csv
from osal.loop import Loop, Pool
from osal.models.blueprint import Blueprint
from osal.models.encoder import Frontend
from osal.models.model import Model
from osal.models.seen import Seen, see
from osal.store import Store, require_vacant

ROUND_COLUMNS = (
    *("strategy", "learner", "detector", "budget", "known_share", "seed", "round", "queried"),
    *("accuracy", "precision", "recall", "auroc", "fpr95", "seconds", "selector_auroc"),
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """A finished run: `rounds` and `metrics` are the rows of rounds.csv and metrics.csv."""

    folder: Path
    settings: Settings
    rounds: list[Row]
    metrics: list[Row]


class Observer:
    """Told what happens as it happens. This one says nothing."""

    def started(self, folder: Path, settings: Settings, split: Split) -> None: ...

    def measured(self, row: Row) -> None: ...


def run(
    config: str | Path | None = None, *, out: str | Path | None = None, observer: Observer | None = None, **options: Any
) -> Result:
    """Simulate rounds of labelling. `options` are settings, and override those in the YAML file `config`."""
    return start(load_settings(config, options), out, observer)


def start(settings: Settings, out: str | Path | None, observer: Observer | None) -> Result:
    check_names(settings)
    if out:
        require_vacant(Path(out))
    split = make_split(settings)
    simulation = Simulation(resolve(settings, split.pool), split)
    facts = {"settings": simulation.settings.model_dump(), "versions": _versions(), **simulation.identity()}
    with Store.create(Path(out) if out else _new_folder(settings), facts) as store:
        return simulation.complete(store, observer or Observer())


def resume(folder: str | Path, *, observer: Observer | None = None) -> Result:
    """Finish an interrupted run, with the queries that it would have made unbroken."""
    with Store.open(Path(folder)) as store:
        settings = Settings.parse(store.fact("settings"))
        simulation = Simulation(settings, make_split(settings))
        for name, now in simulation.identity().items():
            if store.fact(name) != now:
                raise OsalError(f"cannot resume {folder}: its {name.replace('_', ' ')} changed since the run began")
        return simulation.complete(store, observer or Observer())


class Simulation:
    def __init__(self, settings: Settings, split: Split) -> None:
        self.settings, self.split, self.setup = settings, split, Setup.of(settings)
        self.strategy, self.detector = self.setup.method("strategy", settings.strategy), self.setup.detector
        self.frontend: Frontend = self.setup.open_frontend()

    def identity(self) -> dict[str, Any]:
        """What must be the same when a run is resumed."""
        return {
            "classes": self.split.classes,
            "data_classes": self.split.data_classes,
            "data": self.split.fingerprint(),
            "encoder_weights": self.frontend.weights_digest,
        }

    def complete(self, store: Store, observer: Observer) -> Result:
        observer.started(store.folder, self.settings, self.split)
        with replacing(store.folder / "config.yaml") as scratch:
            scratch.write_text(self.settings.to_yaml(), encoding="utf-8")
        with using_threads(self.settings.threads):
            rounds = Rounds(self, store)
            model = rounds.play(observer)
            metrics = [{"detector": str(self.settings.detector), "protocol": "sc", "dataset": "test"} | rounds.test(model)]
        write_csv(store.folder / "metrics.csv", ("detector", "protocol", "dataset", *METRICS), metrics)
        if self.settings.rounds:
            plots.draw_curves(store.metrics(), store.folder / "curves.png")
        return Result(store.folder, self.settings, store.metrics(), metrics)


class Rounds:
    """The oracle and the measurements: the only code that sees the pool's true labels."""

    def __init__(self, simulation: Simulation, store: Store) -> None:
        self.simulation, self.store = simulation, store
        self.settings, self.split = settings, split = simulation.settings, simulation.split
        setup, frontend = simulation.setup, simulation.frontend
        pool = Pool(split.pool.ids, split.pool.digests, frontend.inputs(split.pool).to(setup.device))
        self.test_inputs = frontend.inputs(split.test).to(setup.device)
        blueprint = Blueprint(setup.encoder, pool.inputs.shape[1], settings.neck or 0)
        self.loop = Loop(
            store, pool, split.classes, simulation.strategy, setup.learner, blueprint, settings.training, settings.seed
        )

    def play(self, observer: Observer) -> Model:
        """Do the rounds that the store lacks, and return the last model."""
        loop = self.loop
        if not self.store.answers():
            loop.record(0, self._oracle(self.split.pool.ids[self.split.initial].tolist()))
        for row in self.store.metrics():
            observer.measured(row)
        while True:
            trained, number = loop.train(), loop.round
            if len(self.store.metrics()) == number:
                row = self._row(number, trained.model, trained.seconds) | trained.notes
                self.store.measure(number, row)
                observer.measured(row)
            self._export()
            if number >= self.settings.rounds or not len(loop.task().unlabelled):
                return trained.model
            loop.record(number + 1, self._oracle(loop.propose(trained.model, self.settings.budget, self._assess)))

    def known(self, model: Model) -> Seen:
        labels = self.loop.labels()
        rows = (labels >= 0).nonzero()[0]
        features = model.outputs(self.loop.pool.inputs[rows]).features
        return Seen(model, self.simulation.frontend, features, lambda: self.split.pool[rows], labels[rows])

    def test(self, model: Model) -> Row:
        seen = see(model, self.simulation.frontend, self.split.test, self.test_inputs)
        scores = self.simulation.detector.fit(self.known(model))(seen)
        return scood_metrics(scores, self.split.test.labels, seen.predictions)

    def _oracle(self, ids: list[str]) -> dict[str, str]:
        labels = self._truth(ids)
        return {name: self.split.classes[k] if k >= 0 else "unknown" for name, k in zip(ids, labels, strict=True)}

    def _truth(self, ids: list[str]) -> Array:
        return self.split.pool.labels[[self.loop.pool.positions[name] for name in ids]]

    def _assess(self, detector: Callable[[Tensor], Tensor]) -> Row:
        labels = self.split.test.labels
        return {"selector_auroc": scood_metrics(detector(self.test_inputs).cpu().numpy(), labels, labels)["auroc"]}

    def _row(self, number: int, model: Model, training_seconds: float) -> Row:
        settings, tested, proposal = self.settings, self.test(model), self.store.proposal(number)
        is_known, notes = self.split.pool.labels >= 0, proposal.notes if proposal else {}
        return {
            **{kind: str(getattr(settings, kind)) for kind in ("strategy", "learner", "detector")},
            "budget": settings.budget,
            "known_share": float(is_known.mean()),
            "seed": settings.seed,
            "round": number,
            "queried": sum(answer.round > 0 for answer in self.store.answers()),
            "accuracy": tested["accuracy"],
            "precision": float((self._truth(proposal.ids) >= 0).mean()) if proposal else None,
            "recall": float((self.loop.labels() >= 0).sum() / is_known.sum()),
            "auroc": tested["auroc"],
            "fpr95": tested["fpr95"],
            "seconds": training_seconds + notes.get("seconds", 0),
            "selector_auroc": notes.get("selector_auroc"),
        }

    def _export(self) -> None:
        rows, folder = self.store.metrics(), self.store.folder
        write_csv(folder / "rounds.csv", list(dict.fromkeys(itertools.chain(ROUND_COLUMNS, *rows))), rows)
        answers = self.store.answers()
        write_csv(folder / "initial.csv", ("id", "answer"), (vars(each) for each in answers if not each.round))
        write_csv(folder / "queries.csv", ("round", "id", "answer"), (vars(each) for each in answers if each.round))


def _new_folder(settings: Settings) -> Path:
    stem = f"{Path(settings.data).stem}-{Path(settings.strategy.name).stem}"
    return next(folder for number in itertools.count(1) if not (folder := Path("runs", f"{stem}-{number}")).exists())


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("osal", "torch", "torchvision", "timm", "numpy", "pillow", "matplotlib", "faiss-cpu", "faiss-gpu"):
        versions |= {name: found.version for found in metadata.distributions(name=name)}
    return versions
