"""`osal run`, `osal train` and `osal resume`: from settings to a finished run's folder."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from osal.config import Settings, load_settings
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.benchmarks import Benchmark, Classes, read_benchmark
from osal.evaluation.scoring import Row
from osal.experiments import plots
from osal.experiments.evaluation import Evaluation, assess
from osal.experiments.rounds import Rounds
from osal.experiments.setup import Setup, check_names, resolve, using_threads
from osal.files import numbered, replacing
from osal.store import Store, require_vacant


@dataclass(frozen=True)
class Result:
    """A finished run. `rounds` are the rows of rounds.csv."""

    folder: Path
    settings: Settings
    rounds: list[Row]
    test: Evaluation
    benchmark: Evaluation | None


class Observer:
    """Told what happens as it happens. This one says nothing."""

    def started(self, folder: Path, settings: Settings, split: Split) -> None: ...

    def measured(self, row: Row) -> None: ...


def run(
    config: str | Path | None = None, *, out: str | Path | None = None, observer: Observer | None = None, **options: Any
) -> Result:
    """Simulate rounds of labelling. `options` are settings, and override those in the YAML file `config`."""
    return _start(load_settings(config, options), out, observer)


def train(
    config: str | Path | None = None, *, out: str | Path | None = None, observer: Observer | None = None, **options: Any
) -> Result:
    """Train once, with no queries. By default every class is known and every label is given."""
    return _start(load_settings(config, options | {"rounds": 0}, initial="all"), out, observer)


def resume(folder: str | Path, *, observer: Observer | None = None) -> Result:
    """Finish an interrupted run, with the queries that it would have made unbroken."""
    with Store.open(Path(folder)) as store:
        facts = store.facts()
        settings = Settings.parse(facts["settings"])
        simulation = Simulation(settings, make_split(settings))
        for name, now in simulation.identity().items():
            if facts[name] != now:
                raise OsalError(f"cannot resume {folder}: its {name.replace('_', ' ')} changed since the run began")
        return simulation.complete(store, observer or Observer())


def _start(settings: Settings, out: str | Path | None, observer: Observer | None) -> Result:
    check_names(settings)
    if out:
        require_vacant(Path(out))
    split = make_split(settings)
    simulation = Simulation(resolve(settings, split.pool), split)
    facts = {"settings": simulation.settings.model_dump(), "versions": _versions(), **simulation.identity()}
    method = Path((settings.strategy if settings.rounds else settings.learner).name).stem
    folder = Path(out) if out else numbered(Path("runs", f"{Path(settings.data).stem}-{method}"))
    with Store.create(folder, facts) as store:
        return simulation.complete(store, observer or Observer())


class Simulation:
    """Making one checks all that can be checked quickly; `complete` does the long work."""

    def __init__(self, settings: Settings, split: Split) -> None:
        self.settings, self.split, self.setup = settings, split, Setup.of(settings)
        self.strategy, self.detector = self.setup.method("strategy", settings.strategy), self.setup.detector
        self.benchmark = None
        if settings.benchmark not in (None, "none"):
            self.benchmark = read_benchmark(str(settings.benchmark), Classes(split.classes, split.data_classes))
            for name, samples in self.benchmark.sets.items():
                samples.require_like(split.pool, f"the benchmark's set {name}")
        self.frontend = self.setup.open_frontend()

    def identity(self) -> dict[str, Any]:
        """What must be the same when a run is resumed."""
        return {
            "classes": self.split.classes,
            "data_classes": self.split.data_classes,
            "data": self.split.fingerprint(),
            "encoder_weights": self.frontend.weights_digest,
        }

    def complete(self, store: Store, observer: Observer) -> Result:
        settings, folder = self.settings, store.folder
        observer.started(folder, settings, self.split)
        with replacing(folder / "config.yaml") as scratch:
            scratch.write_text(settings.to_yaml(), encoding="utf-8")
        with using_threads(settings.threads):
            rounds = Rounds(self.setup, self.split, self.frontend, self.strategy, store)
            classifier = rounds.conclude(rounds.play(observer.measured))
            if settings.rounds:
                plots.draw_curves(store.metrics(), folder / "curves.png")
            detectors = {str(settings.detector): self.detector}
            test = assess(classifier, Benchmark({settings.eval: self.split.test}), detectors, folder)
            benchmark = self.benchmark and assess(classifier, self.benchmark, detectors, folder / "benchmark")
        return Result(folder, settings, store.metrics(), test, benchmark)


def _versions() -> dict[str, str]:
    names = ("osal", "torch", "torchvision", "timm", "numpy", "pillow", "matplotlib", "faiss-cpu", "faiss-gpu")
    installed = {name: found.version for name in names for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
