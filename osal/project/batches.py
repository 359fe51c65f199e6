"""What to ask a person next."""

import numpy as np
from torch import Tensor

from osal.conventions import SKIPPED, UNKNOWN, UNLABELLED, Array, Generator, generator, label_names, read_only
from osal.learners.membership import class_probabilities
from osal.loop import choose
from osal.project.answers import AnswerLog, Batch, Question
from osal.project.pool import ProjectPool
from osal.strategies import View
from osal.strategies.batches import priority_sample

RESEMBLANCE = 0.1  # the chance of being in a new class at which an earlier "unknown" is asked about again
RARE = 0.1  # of the pool
FIRST_ANSWERS = 90  # until then, the model takes knowns for rare in any pool
CHECKED_SHARE = 0.25  # of a batch


def next_batch(pool: ProjectPool, log: AnswerLog, budget: int) -> Batch:
    """Earlier answers that a new class puts in doubt, spot checks, and the strategy's choice. It may be short."""
    setup, round, out = pool.project.setup, len(log.batches) + 1, pool.rows(log.out())
    doubted, labels = outdated_unknowns(pool, log), pool.labels(log)
    labels[doubted] = UNLABELLED
    probabilities = (
        class_probabilities(pool.task(log, labels, "suggest"), pool.geometry) if (labels >= 0).any() else None
    )
    again = np.setdiff1d(doubted[pool.is_present[doubted]], out)[:budget]
    free, chosen = pool.candidates(log), again[:0]
    room = budget - len(again) if (labels >= UNKNOWN).sum() >= FIRST_ANSWERS else 0
    checks = spot_checks(probabilities, free, room, generator(setup.settings.seed, "checks", round))
    candidates, first = read_only(np.setdiff1d(free, checks)), np.r_[again, checks]
    previous = next((batch for batch in reversed(log.batches) if not batch.strata), Batch([], 0, {}))
    state = dict(previous.state)
    if size := min(budget - len(first), len(candidates)):
        model = setup.learner.fit(pool.task(log, labels, "train"))
        # To the strategy, what is out has been asked about and left open, so it looks elsewhere.
        asked = np.where(np.isin(np.arange(len(labels)), np.r_[out, first]) & (labels == UNLABELLED), SKIPPED, labels)
        last = pool.rows(question.digest for question in previous.questions)
        task = pool.task(log, asked, "query", round)
        view = View(task, model, candidates, size, round, state, last[labels[last] >= UNKNOWN])
        chosen = choose(setup.method("strategy", setup.settings.strategy), view)
    questions = [pool.question(row, _suggestion(probabilities, row, log)) for row in np.r_[first, chosen]]
    return Batch(questions, len(log.history), state)


def spot_checks(probabilities: Array | None, candidates: Array, budget: int, rng: Generator) -> Array:
    """Images that the model is sure of, at random, where knowns are rare.

    There a look-alike can outnumber its class, and a strategy, which asks what it doubts, would never find that out.
    """
    if probabilities is None or probabilities.sum(1).mean() >= RARE:
        return candidates[:0]
    rows, _ = priority_sample(
        probabilities[candidates].max(1).astype(np.float64) ** 4, int(CHECKED_SHARE * budget), rng
    )
    checks: Array = candidates[rows]
    return checks


def outdated_unknowns(pool: ProjectPool, log: AnswerLog) -> Array:
    """Images that look like a class which was added after they were answered "unknown"."""
    labels, counts, doubted = pool.labels(log), log.counts(), np.empty(0, np.int64)
    unknowns = [digest for digest, each in log.latest.items() if each.answer == "unknown"]
    for name, place in log.added.items():
        earlier = pool.rows(digest for digest in unknowns if log.place[digest] < place)
        if counts[name] and len(earlier):
            reopened = np.where(np.isin(np.arange(len(labels)), earlier), UNLABELLED, labels)
            probabilities = class_probabilities(pool.task(log, reopened, "again"), pool.geometry)
            doubted = np.union1d(doubted, earlier[probabilities[earlier, log.classes.index(name)] > RESEMBLANCE])
    return doubted


def most_like(pool: ProjectPool, log: AnswerLog, embedding: Tensor, count: int) -> list[Question]:
    """The images nearest to an embedding that nobody has been asked about."""
    rows = pool.candidates(log)
    likeness = (pool.unit(pool.inputs[rows]) @ pool.unit(embedding[None])[0]).cpu().numpy()
    return [pool.question(row) for row in rows[np.argsort(-likeness)[:count]]]


def _suggestion(probabilities: Array | None, row: int, log: AnswerLog) -> str | None:
    if probabilities is None:
        return None
    return label_names(log.classes)[int(np.r_[probabilities[row], 1 - probabilities[row].sum()].argmax())]
