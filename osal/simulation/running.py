"""`osal run`, `osal train` and `osal resume`: from settings to a finished run's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osal.config import Settings, load_settings
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.simulation import plots
from osal.simulation.evaluation import Evaluation, assess
from osal.simulation.objects import named
from osal.simulation.oracle import Rounds
from osal.simulation.plan import Plan
from osal.simulation.setup import check_names, resolve, using_threads
from osal.storage.store import Store, require_vacant
from osal.utils.files import numbered, write_text
from osal.utils.tables import write_csv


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
    return _start(load_settings(config, named(options)), out, observer)


def train(
    config: str | Path | None = None, *, out: str | Path | None = None, observer: Observer | None = None, **options: Any
) -> Result:
    """Train once, with no queries. By default every class is known and every label is given."""
    return _start(load_settings(config, named(options) | {"rounds": 0}, initial="all"), out, observer)


def resume(folder: str | Path, *, observer: Observer | None = None) -> Result:
    """Finish an interrupted run, with the queries that it would have made unbroken."""
    with Store.open(Path(folder)) as store:
        facts = store.require("run").facts()
        settings = Settings.parse(facts["settings"])
        plan = Plan(settings, make_split(settings))
        for name, now in plan.identity().items():
            if facts[name] != now:
                raise OsalError(f"cannot resume {folder}: its {name.replace('_', ' ')} changed since the run began")
        return _complete(plan, store, observer or Observer())


def _start(settings: Settings, out: str | Path | None, observer: Observer | None) -> Result:
    check_names(settings)
    if out:
        require_vacant(Path(out))
    split = make_split(settings)
    plan = Plan(resolve(settings, split.pool), split)
    method = Path((settings.strategy if settings.rounds else settings.learner).name).stem
    folder = Path(out) if out else numbered(Path("runs", f"{Path(plan.settings.data).stem}-{method}"))
    with Store.create(folder, plan.facts()) as store:
        return _complete(plan, store, observer or Observer())


def _complete(plan: Plan, store: Store, observer: Observer) -> Result:
    settings, folder = plan.settings, store.folder
    observer.started(folder, settings, plan.split)
    write_text(folder / "config.yaml", settings.to_yaml())
    if overlap := plan.split.overlap:
        write_csv(folder / "overlap.csv", ("test", "pool"), ({"test": each, "pool": overlap[each]} for each in overlap))
    if plan.split.unreadable:
        rows = ({"id": name, "problem": problem} for name, problem in plan.split.unreadable.items())
        write_csv(folder / "unreadable.csv", ("id", "problem"), rows)
    with using_threads(settings.threads):
        rounds = Rounds(plan, store)
        model = rounds.play(observer.measured)
        classifier = rounds.conclude(model, rounds.calibrate(model))
        if settings.rounds:
            plots.draw_curves(store.metrics(), folder / "curves.png")
        detectors = {str(settings.detector): plan.detector}
        test = assess(classifier, plan.test, detectors, folder)
        benchmark = assess(classifier, plan.benchmark, detectors, folder / "benchmark") if plan.benchmark else None
    store.note(test=test.metrics, benchmark=benchmark.metrics if benchmark else [])
    return Result(folder, settings, store.metrics(), test, benchmark)
