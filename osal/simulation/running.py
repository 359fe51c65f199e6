"""`osal run`, `osal train` and `osal resume`: from settings to a finished run's folder."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from matplotlib.figure import Figure

from osal.config import Settings, load_settings, read_config
from osal.data.split import Split, make_split
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.simulation import plots
from osal.simulation.evaluation import Evaluation, assess
from osal.simulation.finished import load_run, save_model
from osal.simulation.keywords import RunKeywords, TrainKeywords, as_text
from osal.simulation.oracle import COLUMNS, Simulation
from osal.simulation.plan import Plan, check_names, resolve, using_threads
from osal.simulation.protocols import settings_under
from osal.storage.store import Store, require_vacant
from osal.utils.calls import public
from osal.utils.files import numbered, write_text
from osal.utils.tables import data_frame, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

    from osal.core.classifier import OpenSetClassifier


@dataclass(frozen=True)
class Result:
    """A finished run.

    Attributes:
        folder: Where its files are.
        settings: The settings, with every default filled in.
        rounds: The rows of rounds.csv, round 0 first.
        test: The last model's evaluation on the test set.
        benchmark: Its evaluation on the benchmark, if the run has one.
        figures: The matplotlib figures of `test`, and "curves" if there were rounds.

    Example:
        >>> result = osal.run(data="pool.npz", rounds=2, budget=20)
        >>> result.tables["rounds"]["queried"].tolist()
        [0, 20, 40]
    """

    folder: Path
    settings: Settings = field(repr=False)
    rounds: list[Row] = field(repr=False)
    test: Evaluation = field(repr=False)
    benchmark: Evaluation | None = field(repr=False)
    figures: dict[str, Figure] = field(repr=False, compare=False)

    @cached_property
    def model(self) -> "OpenSetClassifier":
        """The last round's classifier, read from the folder."""
        from osal.core.classifier import OpenSetClassifier  # scikit-learn is slow to import

        return OpenSetClassifier.around(load_run(self.folder, {}).predictor)

    @cached_property
    def tables(self) -> dict[str, "DataFrame"]:
        """The DataFrames "rounds", "queries" (where round 0 is the initial labels), "metrics" and "scores"."""
        with Store.read(self.folder) as store:
            queries = data_frame(("round", "id", "answer"), map(vars, store.answers()))
        return {"rounds": data_frame(COLUMNS, self.rounds), "queries": queries, **self.test.tables}


class Observer:
    """Is told what happens in a run as it happens. This one does nothing; override its methods."""

    def started(self, folder: Path, settings: Settings, split: Split) -> None:
        """The data has been read, and the rounds are about to begin."""

    def measured(self, row: Row) -> None:
        """A round has ended with this row of rounds.csv."""


@public
def run(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    observer: Observer | None = None,
    **options: Unpack[RunKeywords],
) -> Result:
    """Simulate rounds of labelling, with held-back labels as the oracle.

    A keyword that is left out takes its value from `config`, or else its default. The default learner is `selftrain`
    on frozen features without a neck, and `plain` otherwise.

    Args:
        config: A YAML file of settings, or the name of a paper's protocol.
        out: A new folder. By default one under `runs/`.
        observer: Is told of each round as it ends.
        **options: The settings.

    Returns:
        The finished run, with its model, its tables and its figures.

    Example:
        >>> result = osal.run(data="pool.npz", strategy="scout", rounds=2, budget=20)
        >>> result.rounds[-1]["queried"]
        40
    """
    settings = settings_under(config, {"learner": "auto"}, read_config(config), as_text(options))
    return _start(settings, out, observer)


@public
def train(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    observer: Observer | None = None,
    **options: Unpack[TrainKeywords],
) -> Result:
    """Train once, with no queries. By default every class is known and every label is given.

    Args:
        config: A YAML file of settings, or the name of a paper's protocol.
        out: A new folder. By default one under `runs/`.
        observer: Is told when the model has been measured.
        **options: The settings.

    Returns:
        The finished run, which has only round 0.

    Example:
        >>> osal.train(data="pool.npz", known=2).model.classes_.shape
        (3,)
    """
    return _start(load_settings(config, as_text(options) | {"rounds": 0}, initial="all"), out, observer)


@public
def resume(folder: str | Path, *, rounds: int | None = None, observer: Observer | None = None) -> Result:
    """Finish an interrupted run, or extend one by more rounds. It makes the queries of a run that never stopped.

    Args:
        folder: The run's folder.
        rounds: How many rounds the run is to have in all. Those that it has are not done again.
        observer: Is told of each round, the earlier ones included.

    Returns:
        The finished run.

    Example:
        >>> first = osal.run(data="pool.npz", rounds=1, budget=20)
        >>> len(osal.resume(first.folder, rounds=3).rounds)
        4
    """
    with Store.open(Path(folder)) as store:
        facts = store.require("run").facts()
        stored = Settings.parse(facts["settings"])
        settings = stored if rounds is None else _extended(stored, rounds, folder)
        plan = Plan(settings, make_split(settings))
        for name, now in plan.identity().items():
            if facts[name] != now:
                raise OsalError(f"cannot resume {folder}: its {name.replace('_', ' ')} changed since the run began")
        if settings != stored:
            # The stored network is about to change, so what was measured of it must not outlive a kill.
            store.note(settings=settings.model_dump(), calibration=None, test=None)
        return _complete(plan, store, observer or Observer())


def _extended(settings: Settings, rounds: int, folder: str | Path) -> Settings:
    if rounds < settings.rounds:
        raise OsalError(f"rounds = {rounds}: {folder} has {settings.rounds}; give the number that it is to have in all")
    if rounds and not settings.rounds:
        raise OsalError(f"{folder} was trained without queries, so it has no rounds to extend; start a run instead")
    return settings.model_copy(update={"rounds": rounds})


def _start(settings: Settings, out: str | Path | None, observer: Observer | None) -> Result:
    check_names(settings)
    if out:
        require_vacant(Path(out))
    split = make_split(settings)
    plan = Plan(resolve(settings, split.pool), split)
    method = settings.strategy if settings.rounds else settings.learner
    folder = Path(out) if out else numbered(Path("runs", f"{Path(plan.settings.data).stem}-{method.stem}"))
    with Store.create(folder, plan.facts()) as store:
        return _complete(plan, store, observer or Observer())


def _complete(plan: Plan, store: Store, observer: Observer) -> Result:
    settings = plan.settings
    folder = store.folder
    observer.started(folder, settings, plan.split)
    write_text(folder / "config.yaml", settings.to_yaml())
    _list_left_out(plan.split, folder)
    with using_threads(settings.threads):
        fit = Simulation(plan, store).play(observer.measured)
        save_model(fit, store)
        figures = {}
        if settings.rounds:
            figures["curves"] = plots.draw_curves(store.metrics())
            plots.save(figures["curves"], folder / "curves.png")
        test = assess(fit.predictor, plan.classes, plan.test, folder)
        benchmark = None
        if plan.benchmark:
            benchmark = assess(fit.predictor, plan.classes, plan.benchmark, folder / "benchmark")
    store.note(test=test.metrics, benchmark=benchmark.metrics if benchmark else [])
    return Result(folder, settings, store.metrics(), test, benchmark, figures | test.figures)


def _list_left_out(split: Split, folder: Path) -> None:
    if split.overlap:
        rows = ({"test": name, "pool": copy} for name, copy in split.overlap.items())
        write_csv(folder / "overlap.csv", ("test", "pool"), rows)
    if split.unreadable:
        rows = ({"id": name, "problem": problem} for name, problem in split.unreadable.items())
        write_csv(folder / "unreadable.csv", ("id", "problem"), rows)
