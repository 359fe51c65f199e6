"""`osal status`: am I done?"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, label_names
from osal.data.summary import Summary
from osal.project.audit import Audit, last_audit
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool
from osal.utils.calls import public

UNLIKELY = 0.03
RECENT_SHARE = 0.2


@dataclass(frozen=True)
class Suspect:
    """An answer that a model which was not trained on it finds unlikely.

    Attributes:
        id: The image.
        answer: The person's answer.
        expected: The class, or "unknown", that the model finds likeliest.
        probability: The model's probability for the person's answer.
    """

    id: str
    answer: str
    expected: str
    probability: float


@dataclass(frozen=True)
class Outlook:
    """What the model makes of the unanswered images.

    Attributes:
        predicted: The number of them that it gives each class and "unknown".
        recent: The number of answers that count as recent, which are the last fifth.
        changed: How many predictions the recent answers changed, as a share of all accepted images. It is None if
            there are too few answers to tell.
        suspects: The answers that look wrong, the least likely first.

    Example:
        ```python
        outlook = osal.status("album").outlook
        if outlook:
            print([suspect.id for suspect in outlook.suspects])
        ```
    """

    predicted: dict[str, int]
    recent: int
    changed: float | None
    suspects: list[Suspect]


@dataclass(frozen=True)
class Status:
    """How far a project has come. `osal.init` and `osal.embed` return it without `outlook` and `audit`.

    Attributes:
        source: Where the images are, or None if they are out of reach.
        images: The number of files that are there and embedded.
        copies: How many of those show the same picture as another.
        waiting: The number of images that are not embedded yet.
        unreadable: The problem with each file that is no usable image, by its id.
        answers: The number of answers for each class, for "unknown" and for "skip".
        out: The number of images that were handed out in a batch and still await an answer.
        summary: The source's folders with their counts, and the files that were passed over, such as videos.
        outlook: What the model makes of the unanswered images, or None while there are too few answers.
        audit: What the last finished audit measured, or None if there is none.

    Example:
        >>> osal.status("album").waiting
        0
    """

    source: str | None
    images: int
    copies: int
    waiting: int
    unreadable: dict[str, str]
    answers: dict[str, int]
    out: int
    summary: Summary
    outlook: Outlook | None = None
    audit: Audit | None = None


@public
def status(project: str | Path, *, device: str = "auto") -> Status:
    """Say how far a project has come.

    Args:
        project: The project's folder.
        device: Where to compute.

    Returns:
        The labels by class, the knowns likely left, whether predictions still change, the labels that look wrong,
        and the last audit.

    Example:
        >>> osal.status("album").answers
        {'church': 8, 'golf': 8, 'unknown': 8, 'skip': 0}
    """
    opened = ProjectFolder(project, device)
    indexer = Indexer(opened)
    counted = inventory(indexer, indexer.catch_up())
    log = opened.log()
    if not counted.images:
        return counted
    model = ProjectModel(ProjectPool(opened, log), log)
    outlook = _outlook(model) if model.has_known_label and model.predictor.threshold.value is not None else None
    return replace(counted, outlook=outlook, audit=last_audit(log))


def inventory(indexer: Indexer, waiting: int) -> Status:
    """The part of the status that needs no model."""
    project = indexer.project
    log = project.log()
    keys = [file.key for file in project.ready().values()]
    copies = len(keys) - len(set(keys))
    unreadable = project.catalogue.unreadable()
    return Status(project.source, len(keys), copies, waiting, unreadable, log.counts(), len(log.out()), indexer.summary)


def suspects(model: ProjectModel) -> list[Suspect]:
    """The least likely first."""
    names = label_names(model.log.classes)
    predictor = model.predictor
    held_out = model.fit.held_out
    rows = zip(
        held_out.positions, held_out.labels, predictor.probabilities(held_out.scores, held_out.logits), strict=True
    )
    found = [
        Suspect(model.pool.ids[position], names[label], names[probabilities.argmax()], float(probabilities[label]))
        for position, label, probabilities in rows
        if probabilities[label] < UNLIKELY and probabilities.max() > 0.5
    ]
    return sorted(found, key=lambda suspect: suspect.probability)


def _outlook(model: ProjectModel) -> Outlook:
    pool = model.pool
    log = model.log
    labels = model.fit.labels
    rows = np.setdiff1d(model.unanswered, pool.rows(key for key, each in log.latest.items() if each.answer != "skip"))
    now = model.decisions.labels[rows]
    # In the order of first answers, which renaming a class does not disturb.
    answered = pool.rows(log.place)
    answered = answered[labels[answered] >= UNKNOWN]
    recent = int(RECENT_SHARE * len(answered))
    earlier = model.fit.without(answered[len(answered) - recent :])
    changed = None
    if recent and len(rows) and (earlier.labels >= 0).any():
        before = model.predictor.decide(*earlier.pool_outputs).labels[rows]
        accepted = ((before >= 0) | (now >= 0)).sum() + (labels >= 0).sum()
        changed = float((before != now).sum() / accepted)
    predicted = {name: int((now == label).sum()) for label, name in enumerate(log.classes)}
    return Outlook(predicted | {"unknown": int((now == UNKNOWN).sum())}, recent, changed, suspects(model))
