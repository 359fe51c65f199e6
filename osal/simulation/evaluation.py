"""`osal evaluate`: detectors on a benchmark, with tables and pictures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from matplotlib.figure import Figure

from osal.config import Choice, comma_separated
from osal.conventions import Array, generator
from osal.core.predictor import Predictor
from osal.core.recipe import DetectorLike
from osal.detectors.base import Detector
from osal.errors import OsalError, brief
from osal.evaluation import scoring
from osal.evaluation.benchmarks import Benchmark, Classes, read_benchmark
from osal.evaluation.metrics import Metrics, squared_mmd
from osal.evaluation.scoring import Row, Scored
from osal.simulation import plots
from osal.simulation.finished import FinishedRun, load_run
from osal.storage.store import DATABASE
from osal.utils import outputs
from osal.utils.calls import public
from osal.utils.files import numbered
from osal.utils.tables import data_frame, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

    from osal.core.classifier import OpenSetClassifier

SCORE_COLUMNS = ("detector", "dataset", "id", "label", "prediction", "score")
MMD_IMAGES = 1000
SCOOD_SET_COUNT = 6


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns, and what a run measured of its last model.

    Attributes:
        folder: Where its files are.
        metrics: The rows of metrics.csv: one for each detector, protocol and set.
        note: What to know when reading them.
        figures: The matplotlib figures "histograms", "roc" and "reliability".

    Example:
        >>> evaluation = osal.evaluate("runs/first", detectors="msp,energy")
        >>> evaluation.tables["metrics"]["detector"].tolist()
        ['msp', 'energy']
    """

    folder: Path
    metrics: list[Row] = field(repr=False)
    note: str
    figures: dict[str, Figure] = field(repr=False, compare=False)
    _score_rows: Callable[[], Iterator[Row]] = field(repr=False, compare=False)

    @cached_property
    def tables(self) -> dict[str, "DataFrame"]:
        """The DataFrames "metrics" and "scores", with the columns of the CSV files of those names."""
        return {
            "metrics": data_frame(scoring.COLUMNS, self.metrics),
            "scores": data_frame(SCORE_COLUMNS, self._score_rows()),
        }


@public
def evaluate(
    folder: "str | Path | OpenSetClassifier",
    benchmark: str | Path | None = None,
    detectors: DetectorLike | Sequence[DetectorLike] | None = None,
    *,
    out: str | Path | None = None,
    sample: int | None = None,
    mmd: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Score detectors with a trained model, on a benchmark or on a run's own test set.

    Args:
        folder: A finished run, or a fitted `OpenSetClassifier`. For the latter, a class number in a benchmark's list
            is a position among its known classes.
        benchmark: A folder of SC-OOD or OpenOOD lists, or a YAML map of class folders. By default the run's test set.
        detectors: Names with commas between them, or a list of names, classes and instances. By default the model's.
        out: A new folder, or that of an earlier evaluation. By default a new one in the run's, or under `runs/`.
        sample: Score at most this many images of each set.
        mmd: Also measure each set's distance from the known one.
        device: "cpu", "cuda", "mps" or another of torch's names. "auto" is the best at hand.

    Returns:
        The metrics and the figures, which are also written to `out`.

    Example:
        >>> osal.evaluate("runs/first", detectors="msp,energy").metrics[0]["auroc"] > 0.5
        True
    """
    home = Path(folder) if isinstance(folder, str | Path) else Path("runs")
    destination = Path(out) if out else numbered(home / "evaluation")
    if (destination / DATABASE).exists() or destination.is_file():
        raise OsalError(f"{destination} is a run or a file; choose another --out")
    outputs.require_free(destination, "evaluation")
    if sample is not None and sample < 2:
        raise OsalError(f"sample = {sample}: it must be at least 2")
    run = load_run(home, {"device": device}) if isinstance(folder, str | Path) else _as_run(folder)
    chosen = _detectors(detectors, run.predictor) if detectors else None
    sets = read_benchmark(benchmark, run.classes) if benchmark else Benchmark({"test": run.split().test})
    outputs.claim(destination, "evaluation")
    if sample:
        sets = sets.sampled(sample)
    return assess(run.predictor, run.classes, sets, destination, chosen, mmd=mmd)


def assess(
    predictor: Predictor,
    classes: Classes,
    benchmark: Benchmark,
    out: Path,
    detectors: Mapping[str, Detector] | None = None,
    *,
    mmd: bool = False,
) -> Evaluation:
    """Measure these detectors, or the model's own, and write the tables and the figures."""
    known_name, known_set = next(iter(benchmark.sets.items()))
    if not (known_set.labels >= 0).any():
        raise OsalError("the known test set has no image of a known class")
    out.mkdir(parents=True, exist_ok=True)
    activations = {}
    some_inputs = {}
    for name, samples in benchmark.sets.items():
        inputs = predictor.inputs(samples)
        activations[name] = predictor.activations(samples, inputs)
        if mmd and len(inputs) > 1:
            some = generator(0, "mmd").permutation(len(inputs))[:MMD_IMAGES]
            some_inputs[name] = inputs[some].flatten(1).numpy()

    own = predictor.recipe.detector
    temperature = predictor.calibration.temperature
    distances = _distances_from_first(some_inputs)
    scored = {}
    thresholds = {}
    metrics: list[Row] = []
    for label, detector in (detectors or {predictor.recipe.detector_name: own}).items():
        scored[label] = scoring.score(benchmark, activations, predictor.scorer(detector), temperature)
        thresholds[label] = predictor.threshold.value if detector == own else None  # it is on this detector's scale
        metrics += scoring.rows(label, scored[label], thresholds[label], distances)

    score_rows = partial(_score_rows, classes, {name: each.ids for name, each in benchmark.sets.items()}, scored)
    write_csv(out / "metrics.csv", scoring.COLUMNS, metrics)
    write_csv(out / "scores.csv", SCORE_COLUMNS, score_rows())
    paired = {label: scoring.pairings(sets, "sc") for label, sets in scored.items()}
    is_known = known_set.labels >= 0
    logits = activations[known_name].logits.cpu().numpy()
    figures = {
        "histograms": plots.draw_histograms(paired, thresholds),
        "roc": plots.draw_roc_curves(paired),
        "reliability": plots.draw_reliability(logits[is_known], known_set.labels[is_known], temperature),
    }
    for name, figure in figures.items():
        plots.save(figure, out / f"{name}.png")
    return Evaluation(out, metrics, _note(benchmark, predictor), figures, score_rows)


def measure(predictor: Predictor, benchmark: Benchmark) -> list[Row]:
    """The metrics of the model's own detector, without files or pictures."""
    recipe = predictor.recipe
    activations = {name: predictor.activations(samples) for name, samples in benchmark.sets.items()}
    scored = scoring.score(benchmark, activations, predictor.scorer(recipe.detector), predictor.calibration.temperature)
    return list(scoring.rows(recipe.detector_name, scored, predictor.threshold.value, {}))


def _as_run(model: "OpenSetClassifier") -> FinishedRun:
    def no_split() -> NoReturn:
        raise OsalError("a model has no test set of its own; give a benchmark")

    if not hasattr(type(model), "predictor"):
        raise OsalError(f"folder = {brief(model)}: expected a run's folder or an OpenSetClassifier")
    predictor = model.predictor
    return FinishedRun(predictor, Classes(predictor.classes, predictor.classes), no_split)


def _detectors(given: DetectorLike | Sequence[DetectorLike], predictor: Predictor) -> dict[str, Detector]:
    listed = [given] if isinstance(given, type | Detector) else comma_separated(given)
    choices = [Choice.parse(each, "detector") for each in listed]
    return {str(choice): predictor.recipe.method("detector", choice) for choice in choices}


def _note(benchmark: Benchmark, predictor: Predictor) -> str:
    notes = [benchmark.note]
    count = len(benchmark.sets) - 1
    if 0 < count < SCOOD_SET_COUNT:
        sets = "1 set" if count == 1 else f"{count} sets"
        notes.insert(0, f"The mean is over {sets}; SC-OOD's is over six.")
    if predictor.threshold.value is None:
        notes.append(f"The model has no threshold: {predictor.threshold.aim}.")
    return " ".join(notes).strip()


def _distances_from_first(inputs: Mapping[str, Array]) -> Metrics:
    names = list(inputs)
    return {name: squared_mmd(inputs[names[0]], inputs[name]) for name in names[1:]}


def _score_rows(classes: Classes, ids: Mapping[str, Array], scored: Mapping[str, dict[str, Scored]]) -> Iterator[Row]:
    """Classes are numbered as in the benchmark's lists."""
    for detector, sets in scored.items():
        for name, each in sets.items():
            labels = classes.to_data(each.labels).tolist()
            predictions = classes.to_data(each.predictions).tolist()
            for cells in zip(ids[name], labels, predictions, each.scores.tolist(), strict=True):
                yield dict(zip(SCORE_COLUMNS, (detector, name, *cells), strict=True))
