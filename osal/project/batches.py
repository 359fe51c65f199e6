"""What to ask a person next."""

import numpy as np
from torch import Tensor

from osal.conventions import UNLABELLED
from osal.project.answers import AnswerLog, Batch, Question
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool


def next_batch(pool: ProjectPool, log: AnswerLog, budget: int) -> Batch:
    """Earlier answers that a new class puts in doubt, and then the learner's choice. It may be short."""
    model = ProjectModel(pool, log)
    learner = model.learner()
    out = pool.rows(log.out())
    again = np.setdiff1d(model.outdated[pool.is_present[model.outdated]], out)[:budget]
    rows = again
    if len(again) < budget:
        excluded = np.r_[pool.rows(log.audited), model.outdated, np.flatnonzero(~pool.is_present)]
        rows = np.r_[again, learner.query(budget - len(again), pending=np.r_[out, again], exclude=excluded)]
    suggestions = learner.suggest(rows).tolist()
    questions = [pool.question(row, suggestion) for row, suggestion in zip(rows, suggestions, strict=True)]
    return Batch(questions, len(log.history), (learner.selection or learner.last_selection).state)


def most_like(pool: ProjectPool, log: AnswerLog, embedding: Tensor, count: int) -> list[Question]:
    """The images nearest to an embedding that nobody has been asked about, without their near-duplicates."""
    images = pool.images
    labels = pool.labels(log)
    taken = pool.rows(log.out().keys() | log.audited)
    is_free = pool.is_present & (labels == UNLABELLED)
    is_free[taken] = False
    rows = images.distinct(np.flatnonzero(is_free), np.r_[np.flatnonzero(labels > UNLABELLED), taken])
    wanted = images.unit(embedding[None])[:][0]
    likeness = images.unit(images.inputs).map(lambda block: block @ wanted).numpy()[rows]
    return [pool.question(row) for row in rows[np.argsort(-likeness)[:count]]]
