"""`osal evaluate`: detectors on a benchmark, with tables and pictures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from osal.config import Choice
from osal.conventions import Array, generator
from osal.detectors.base import Detector
from osal.errors import OsalError
from osal.evaluation import scoring
from osal.evaluation.benchmarks import Benchmark, read_benchmark
from osal.evaluation.metrics import Metrics, squared_mmd
from osal.evaluation.scoring import Row, Scored
from osal.simulation import plots
from osal.simulation.classifier import Classifier
from osal.storage.store import DATABASE
from osal.utils.files import numbered
from osal.utils.tables import write_csv

SCORE_COLUMNS = ("detector", "dataset", "id", "label", "prediction", "score")
MMD_IMAGES = 1000
SCOOD_SET_COUNT = 6


@dataclass(frozen=True)
class Evaluation:
    """`metrics` are the rows of metrics.csv, and `note` says what to know when reading them."""

    folder: Path
    metrics: list[Row]
    note: str


def evaluate(
    folder: str | Path,
    benchmark: str | Path | None = None,
    detectors: str | Sequence[str] | None = None,
    *,
    out: str | Path | None = None,
    sample: int | None = None,
    mmd: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Score a finished run on a benchmark, or on its own test set. `sample` caps the images of each set."""
    destination = Path(out) if out else numbered(Path(folder, "evaluation"))
    if (destination / DATABASE).exists() or destination.is_file():
        raise OsalError(f"{destination} is a run or a file; choose another --out")
    if sample is not None and sample < 2:
        raise OsalError(f"sample = {sample}: it must be at least 2")
    classifier = Classifier.load(Path(folder), device)
    names = detectors.split(",") if isinstance(detectors, str) else detectors
    choices = [Choice.model_validate(name) for name in names] if names else [classifier.setup.settings.detector]
    chosen = {str(choice): classifier.setup.method("detector", choice) for choice in choices}
    sets = read_benchmark(benchmark, classifier.classes) if benchmark else Benchmark({"test": classifier.split().test})
    return assess(classifier, sets.sampled(sample) if sample else sets, chosen, destination, mmd=mmd)


def assess(
    classifier: Classifier, benchmark: Benchmark, detectors: Mapping[str, Detector], out: Path, *, mmd: bool = False
) -> Evaluation:
    if not (next(iter(benchmark.sets.values())).labels >= 0).any():
        raise OsalError("the known test set has no image of a known class")
    out.mkdir(parents=True, exist_ok=True)
    seen, some_inputs = {}, {}
    for name, samples in benchmark.sets.items():
        inputs = classifier.inputs(samples)
        seen[name] = classifier.see(samples, inputs)
        if mmd and len(inputs) > 1:
            some_inputs[name] = inputs[generator(0, "mmd").permutation(len(inputs))[:MMD_IMAGES]].flatten(1).numpy()

    own, distances = classifier.setup.detector, _distances_from_first(some_inputs)
    threshold = classifier.calibration.threshold(classifier.setup.settings.accept)
    scored, thresholds, metrics = {}, {}, list[Row]()
    for label, detector in detectors.items():
        scored[label] = scoring.score(benchmark, seen, detector.fit(classifier.known), classifier.calibration)
        thresholds[label] = threshold if detector == own else None  # it was set on this detector's scale
        metrics += scoring.rows(label, scored[label], thresholds[label], distances)

    write_csv(out / "metrics.csv", scoring.COLUMNS, metrics)
    write_csv(out / "scores.csv", SCORE_COLUMNS, _score_rows(classifier, benchmark, scored))
    paired = {label: scoring.pairings(sets, "sc") for label, sets in scored.items()}
    plots.draw_histograms(paired, thresholds, out / "histograms.png")
    plots.draw_roc_curves(paired, out / "roc.png")
    first = next(iter(seen))
    logits, labels = seen[first].logits.cpu().numpy(), benchmark.sets[first].labels
    plots.draw_reliability(logits[labels >= 0], labels[labels >= 0], classifier.calibration, out / "reliability.png")
    count = len(benchmark.sets) - 1
    partial = f"The mean is over {count} set{'s' * (count > 1)}; SC-OOD's is over six. " * (0 < count < SCOOD_SET_COUNT)
    return Evaluation(out, metrics, (partial + benchmark.note).strip())


def measure(classifier: Classifier, benchmark: Benchmark) -> list[Row]:
    """The metrics of the run's own detector, without a threshold, files or pictures."""
    seen = {name: classifier.see(samples, classifier.inputs(samples)) for name, samples in benchmark.sets.items()}
    scored = scoring.score(benchmark, seen, classifier.setup.detector.fit(classifier.known), classifier.calibration)
    return list(scoring.rows(str(classifier.setup.settings.detector), scored, None, {}))


def _distances_from_first(inputs: Mapping[str, Array]) -> Metrics:
    names = list(inputs)
    return {name: squared_mmd(inputs[names[0]], inputs[name]) for name in names[1:]}


def _score_rows(classifier: Classifier, benchmark: Benchmark, scored: Mapping[str, dict[str, Scored]]) -> Iterator[Row]:
    """Classes are numbered as in the benchmark's lists."""
    for detector, sets in scored.items():
        for name, each in sets.items():
            labels, predictions = (
                classifier.classes.to_data(part).tolist() for part in (each.labels, each.predictions)
            )
            for cells in zip(benchmark.sets[name].ids, labels, predictions, each.scores.tolist(), strict=True):
                yield dict(zip(SCORE_COLUMNS, (detector, name, *cells), strict=True))
