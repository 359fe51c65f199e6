"""`osal status`: am I done?"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, label_names
from osal.data.summary import Summary
from osal.project.audit import Audit, last_audit
from osal.project.decisions import Judge
from osal.project.folder import Project
from osal.project.indexing import Indexer
from osal.project.pool import ProjectPool

UNLIKELY = 0.03
RECENT_SHARE = 0.2


@dataclass(frozen=True)
class Suspect:
    """An answer that a model which had not seen it finds unlikely."""

    id: str
    answer: str
    expected: str
    chance: float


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
        {'church': 41, 'golf': 38, 'unknown': 171, 'skip': 0}
    """
    opened = Project(project, device)
    indexer = Indexer(opened)
    counted = inventory(indexer, indexer.catch_up())
    log = opened.log()
    if not counted.images:
        return counted
    pool = ProjectPool(opened, log)
    outlook = _outlook(Judge(pool, log)) if (pool.labels(log) >= 0).any() else None
    return replace(counted, outlook=outlook, audit=last_audit(log))


def inventory(indexer: Indexer, waiting: int) -> Status:
    """The part of the status that needs no model."""
    project = indexer.project
    log = project.log()
    keys = [file.key for file in project.ready().values()]
    copies = len(keys) - len(set(keys))
    unreadable = project.catalogue.unreadable()
    return Status(project.source, len(keys), copies, waiting, unreadable, log.counts(), len(log.out()), indexer.summary)


def suspects(judge: Judge) -> list[Suspect]:
    """The least likely first."""
    (rows, *outputs), names = judge.held_out, label_names(judge.log.classes)
    found = [
        Suspect(judge.pool.ids[row], names[label], names[probabilities.argmax()], float(probabilities[label]))
        for row, label, probabilities in zip(rows, judge.labels[rows], judge.probabilities(*outputs), strict=True)
        if probabilities[label] < UNLIKELY and probabilities.max() > 0.5
    ]
    return sorted(found, key=lambda suspect: suspect.chance)


def _outlook(judge: Judge) -> Outlook:
    pool, log = judge.pool, judge.log
    rows = np.setdiff1d(judge.unanswered, pool.rows(d for d, each in log.latest.items() if each.answer != "skip"))
    now, earlier = judge.of_pool.labels[rows], judge.labels.copy()
    # In the order of first answers, which renaming a class does not disturb.
    answered = [row for row in pool.rows(log.place) if judge.labels[row] >= UNKNOWN]
    recent, changed = int(RECENT_SHARE * len(answered)), None
    earlier[answered[len(answered) - recent :]] = UNLABELLED
    if recent and len(rows) and (earlier >= 0).any():
        before = judge(pool.inputs[rows], judge.fit(earlier)).labels
        changed = float((before != now).sum() / (((before >= 0) | (now >= 0)).sum() + (judge.labels >= 0).sum()))
    predicted = {name: int((now == label).sum()) for label, name in enumerate(log.classes)}
    return Outlook(predicted | {"unknown": int((now == UNKNOWN).sum())}, recent, changed, suspects(judge))
