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
    """An answer that a model which had not seen it finds unlikely."""

    id: str
    answer: str
    expected: str
    probability: float


@dataclass(frozen=True)
class Outlook:
    """What the model makes of the unanswered images.

    `changed` is how many of their labels the `recent` last answers changed, as a share of all accepted images.
    """

    predicted: dict[str, int]
    recent: int
    changed: float | None
    suspects: list[Suspect]


@dataclass(frozen=True)
class Status:
    """`waiting` images are not embedded yet, and `out` ones are in a batch that has not come back.

    `summary` has the source's folders with their counts, and the files that were passed over, such as videos.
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
