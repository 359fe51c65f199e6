"""Honest precision and recall, from a stratified random sample that is never trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from osal.conventions import UNKNOWN, Array, Generator, generator, label_names
from osal.errors import OsalError
from osal.project.answers import WITHDRAWN, AnswerLog, Batch
from osal.project.model import ProjectModel

DRAWS = 10_000


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval.

    Attributes:
        value: The estimate.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Audit:
    """What the last finished audit measured, of the model as it was then and on the images that had no answer then.

    Attributes:
        size: The number of images in the audit.
        answers_since: The number of images that were answered after it was drawn.
        precision: For each class, the share of the images predicted as it that are of it. None means no evidence.
        recall: For each class, the share of its images that were predicted as it. None means no evidence.
        knowns: The number of images of any known class.

    Example:
        ```python
        audit = osal.status("album").audit
        if audit:
            print(audit.knowns.low, audit.knowns.high)
        ```
    """

    size: int
    answers_since: int
    precision: dict[str, Interval | None]
    recall: dict[str, Interval | None]
    knowns: Interval


def require_whole(waiting: int) -> None:
    """Refuse an audit while any images are waiting to be embedded."""
    if waiting:
        raise OsalError(f"an audit samples the whole pool, and {waiting:,} images are not embedded yet")


def draw_audit(model: ProjectModel, size: int | None = None) -> Batch:
    """Half of it goes to the predicted classes, and half to bands of the rejected images that double in length."""
    pool = model.pool
    log = model.log
    decisions = model.decisions
    rows = np.setdiff1d(model.unanswered, pool.rows(log.latest.keys() | log.out().keys() | log.audited))
    if not len(rows):
        raise OsalError("there is nothing to audit: every image has an answer, or is out")
    rows = rows[np.argsort(-decisions.scores[rows], kind="stable")]
    accepted = [rows[decisions.labels[rows] == label] for label in range(len(log.classes))]
    rejected = rows[decisions.labels[rows] == UNKNOWN]
    ends = max((len(rows) - len(rejected)) // 8, 20) * (2 ** np.arange(1, 30) - 1)
    strata: list[Array] = []
    shares: list[float] = []
    for half in (accepted, np.split(rejected, ends)):
        occupied = [members for members in half if len(members)]
        strata += occupied
        shares += [1 / len(occupied) for _ in occupied]
    size = size or max(200, 20 * len(log.classes))
    if size < 2 * len(strata):
        raise OsalError(f"an audit of this project takes at least {2 * len(strata)} images, not {size}")
    rng = generator(pool.project.recipe.seed, "audit", len(log.batches))
    names = label_names(log.classes)
    notes = []
    chosen = []
    for members, count in zip(strata, _allot(size, [len(each) for each in strata], shares), strict=True):
        # Evenly spaced from a random start, which spreads the sample over nearest classes and scores.
        ordered = members[np.argsort(decisions.nearest[members], kind="stable")]
        picked = ordered[((np.arange(count) + rng.random()) * len(members) / count).astype(int)]
        keys = [pool.keys[row].hex() for row in picked]
        notes.append({"predicted": names[decisions.labels[members[0]]], "size": len(members), "digests": keys})
        chosen += picked.tolist()
    # No suggestions and no order, which would sway the answers.
    return Batch([pool.question(row) for row in rng.permutation(chosen)], len(log.history), {}, notes)


def last_audit(log: AnswerLog) -> Audit | None:
    """The latest audit that was answered whole: a part of one may be its easy part."""
    answered = log.audited & log.latest.keys()
    for batch in reversed(log.batches):
        if batch.strata and all(question.key in answered for question in batch.questions):
            since = {each.key for each in log.history[batch.after :] if each.source != "edit"}
            since &= log.latest.keys() - log.audited
            found = estimates(batch.strata, log.classes, log.answer, partial(log.name_now, batch))
            return Audit(len(batch.questions), len(since), *found)
    return None


def estimate_counts(sizes: Array, asked: Array, hits: Array, prior: Array, rng: Generator) -> tuple[Array, Array]:
    """How many images of each stratum are hits: the weighted estimate, and draws from the beta-binomial posterior."""
    rates = rng.beta(hits + prior, asked - hits + 0.5, (DRAWS, len(sizes)))
    return hits * sizes / asked.clip(1), hits + rng.binomial(sizes - asked, rates)


def estimates(
    strata: list[dict[str, Any]], classes: list[str], answer_to: Callable[[bytes], str], renamed: Callable[[str], str]
) -> tuple[dict[str, Interval | None], dict[str, Interval | None], Interval]:
    """Each class's precision, each class's recall, and the number of knowns."""
    said = [[answer_to(bytes.fromhex(key)) for key in each["digests"]] for each in strata]
    answers = [[answer for answer in each if answer not in ("skip", WITHDRAWN)] for each in said]
    predicted = np.array([renamed(each["predicted"]) for each in strata])
    sizes = np.array([each["size"] for each in strata])
    asked = np.array([len(each) for each in answers])
    rng = generator(0, "intervals")

    def counts(names: list[str]) -> tuple[Array, Array, Array]:
        is_own = np.isin(predicted, names)
        # Jeffreys's half an image, once for each predicted stratum and once for all the others together. Those share
        # it by the root of their sampling rate. In simulation, equal shares are too wide and the rate too narrow.
        rates = np.where(is_own, 0, np.sqrt(asked.clip(1) / sizes))
        prior = np.where(is_own, 0.5, 0.5 * rates / (rates.sum() or 1))
        hits = np.array([sum(answer in names for answer in each) for each in answers])
        return is_own, *estimate_counts(sizes, asked, hits, prior, rng)

    precision: dict[str, Interval | None] = dict.fromkeys(classes)
    recall = dict(precision)
    for name in classes:
        is_own, point, draws = counts([name])
        found = point[is_own].sum()
        drawn = draws[:, is_own].sum(1)
        if asked[is_own].any():
            precision[name] = _interval(found / sizes[is_own].sum(), drawn / sizes[is_own].sum())
        if point.any():
            recall[name] = _interval(found / point.sum(), drawn / draws.sum(1))
    _, point, draws = counts(classes)
    return precision, recall, _interval(point.sum(), draws.sum(1))


def _interval(value: float, draws: Array) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975])
    return Interval(float(value), float(min(low, value)), float(max(high, value)))


def _allot(total: int, sizes: list[int], shares: list[float]) -> Array:
    """Two for each stratum, and the rest by share; what one cannot take goes to the others."""
    turns = [(np.arange(min(size, total)) - 1).clip(0) / share for size, share in zip(sizes, shares, strict=True)]
    owners = np.repeat(np.arange(len(sizes)), [len(each) for each in turns])
    return np.bincount(owners[np.argsort(np.concatenate(turns), kind="stable")[:total]], minlength=len(sizes))
