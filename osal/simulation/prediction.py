"""A run's class, or "unknown", for each image."""

from dataclasses import dataclass, field
from pathlib import Path

from osal.config import Settings
from osal.data import readers
from osal.data.readable import sift
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.simulation.classifier import Classifier

COLUMNS = ("id", "label", "confidence", "score")


@dataclass(frozen=True)
class Predictions:
    """The threshold was set on `calibration_images` answers, to the end that `aim` states."""

    rows: list[Row]
    threshold: float
    calibration_images: int
    aim: str
    unreadable: dict[str, str] = field(default_factory=dict)


def of_run(folder: Path, source: str | Path | None, accept: float | None, device: str) -> Predictions:
    classifier = Classifier.load(folder, device)
    accept = classifier.setup.settings.accept if accept is None else Settings.parse({"accept": accept}).accept
    threshold = classifier.calibration.threshold(accept)
    if threshold is None:
        raise OsalError(f"{folder} has no threshold: that takes two labels of one class")
    if source:
        samples, unreadable = sift(readers.read_all(str(source)))
    else:
        samples = classifier.split().pool
        unreadable = classifier.split().unreadable
    seen = classifier.see(samples, classifier.inputs(samples))
    scores = classifier.setup.detector.fit(classifier.known)(seen).tolist()
    confidence = classifier.calibration.confidence(seen.logits.cpu().numpy()).tolist()
    names = [classifier.classes.known[label] for label in seen.predictions]
    labels = [name if score >= threshold else "unknown" for name, score in zip(names, scores, strict=True)]
    rows = [
        dict(zip(COLUMNS, cells, strict=True)) for cells in zip(samples.ids, labels, confidence, scores, strict=True)
    ]
    aim = f"to keep {100 * accept:g}% of knowns"
    return Predictions(rows, threshold, len(classifier.calibration.scores), aim, unreadable)
