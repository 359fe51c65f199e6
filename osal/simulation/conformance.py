"""`osal check`: the awkward cases that every method must handle, played through a real `ActiveLearner`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from osal import registry
from osal.config import Choice, QuerySettings, Training
from osal.conventions import UNKNOWN, UNLABELLED, Array, generator
from osal.core.batches import Selection, Selector
from osal.core.fitting import Fit
from osal.core.learner import ActiveLearner, StrategyLike
from osal.core.pool import Pool
from osal.core.recipe import DetectorLike, LearnerLike, Recipe, resolve
from osal.data.samples import Samples
from osal.errors import OsalError, Unmet, describe
from osal.registry import Kind, Need
from osal.simulation.plan import using_threads
from osal.utils.calls import public

IMAGES = 120
CLUSTERS = 6
ROUNDS = 3
TRAINING = Training(epochs=1, min_steps=5, batch_size=16)

Methods = dict[Kind, Choice]


@dataclass(frozen=True)
class Case:
    """`initial` gives the answers at the start: so many for each known class, then so many unknowns."""

    initial: tuple[int, ...] = (3, 3, 3, 5)
    budget: int = 12
    distinct: int = IMAGES
    pixels: bool = False


CASES = {
    "the usual case": Case(),
    "no unknown answered yet": Case((3, 3, 3, 0)),
    "no labels": Case((0, 0, 0, 0)),
    "one class": Case((3, 0)),
    "a class with no label yet": Case((3, 1, 0, 2)),
    "only unknowns answered": Case((0, 0, 0, 5)),
    "duplicate images": Case(distinct=CLUSTERS),
    "identical images": Case(distinct=1),
    "a budget of 1": Case(budget=1),
    "a budget above the pool": Case(budget=1000),
    "a trainable encoder": Case(pixels=True),
}


@public
def check(
    strategy: StrategyLike | LearnerLike | DetectorLike | Path | None = None,
    *,
    learner: LearnerLike | Path | None = None,
    detector: DetectorLike | Path | None = None,
) -> dict[str, str | None]:
    """Try a strategy, a learner or a detector on the awkward cases that every one must handle.

    Each case is played twice: straight through, and with new objects every round, as after `osal resume`. Both must
    give full batches of new images, and the same batches and scores. A model must give those scores again from its
    stored weights.

    Args:
        strategy: A name, `file.py:Class`, a class or an instance. It may also be a learner or a detector.
        learner: A learner, given in the same ways.
        detector: A detector, given in the same ways.

    Returns:
        For each case what went wrong, or None. A case is left out if the methods declare that they cannot serve it.

    Example:
        >>> set(osal.check("margin").values())
        {None}
    """
    given: dict[Kind, object] = {"learner": learner, "detector": detector}
    methods = {kind: Choice.parse(method, kind) for kind, method in given.items() if method is not None}
    if strategy is not None:
        choice = Choice.parse(strategy, "strategy")
        methods[_kind_of(choice, methods)] = choice
    if not methods:
        raise OsalError("give a strategy, a learner or a detector to check")
    for kind, choice in methods.items():
        registry.create(kind, choice)

    problems: dict[str, str | None] = {}
    unmet = []
    for name, case in CASES.items():
        try:
            with using_threads(1):
                _try(methods, case)
            problems[name] = None
        except Unmet as error:
            unmet.append(error)
        except Exception as error:
            problems[name] = describe(error)
    if not problems:
        raise unmet[0]
    return problems


def _kind_of(choice: Choice, taken: Methods) -> Kind:
    """A strategy, unless it is plainly something else."""
    if choice.given:
        kinds = {getattr(choice.given, "kind", None)}
    elif choice.file:
        kinds = {getattr(cls, "kind", None) for cls in registry.methods_in(choice, "method")}
    else:
        kinds = {kind for kind in registry.USERS_KINDS if choice.name in registry.names(kind)}
    return next((kind for kind in registry.USERS_KINDS if kind in kinds and kind not in taken), "strategy")


def _try(methods: Methods, case: Case) -> None:
    batches, scores = _play(methods, case, restarting=False)
    other_batches, other_scores = _play(methods, case, restarting=True)
    if batches != other_batches:
        raise OsalError("the same seed gave other picks; draw from view.rng, and keep state in view.state")
    if not np.array_equal(scores, other_scores):
        raise OsalError("the same seed gave other scores; draw from task.rng, and keep no state between rounds")


def _play(methods: Methods, case: Case, *, restarting: bool) -> tuple[list[list[int]], Array]:
    """Each round's batch, and the last model's score for each image."""
    samples, embeddings = _images(case)
    classes = [f"class {label}" for label in range(len(case.initial) - 1)]
    truth = np.where(samples.labels < len(classes), samples.labels, UNKNOWN)
    labels = np.full(IMAGES, UNLABELLED)
    for label, count in zip([*range(len(classes)), UNKNOWN], case.initial, strict=True):
        labels[np.flatnonzero(truth == label)[:count]] = label

    recipe, selector = _parts(methods, samples)
    pool = Pool(recipe.preprocessor.inputs(samples), recipe.seed, embeddings, lambda: samples)
    batches: list[list[int]] = []
    last = Selection()
    while len(batches) < ROUNDS and UNLABELLED in labels:
        learner = ActiveLearner.resumed(Fit(recipe, pool, classes, labels.copy(), len(batches)), selector, last)
        rows = learner.query(case.budget)
        assert learner.selection
        last = learner.selection
        labels[rows] = truth[rows]
        batches.append(rows.tolist())
        if restarting:
            recipe, selector = _parts(methods, samples)
    if methods.keys() == {"strategy"}:
        return batches, np.empty(0)
    return batches, _scores(Fit(recipe, pool, classes, labels, len(batches)))


def _scores(fit: Fit) -> Array:
    scores, logits = fit.pool_outputs
    if not np.isfinite(scores).all():
        raise OsalError("the detector gave scores that are not finite")
    advice = "the model differs when it is restored from its weights; give it its whole shape in `build`"
    try:
        network = fit.recipe.restore(fit.pool.inputs.shape[1], len(fit.classes), fit.trained.network.state_dict())
    except RuntimeError:
        raise OsalError(advice) from None
    if not np.allclose(network.outputs(fit.pool.inputs).logits.numpy(), logits, atol=1e-4):
        raise OsalError(advice)
    return scores


def _parts(methods: Methods, samples: Samples) -> tuple[Recipe, Selector]:
    """New objects for the methods, with a small model that has what they need."""
    fresh: dict[str, Any] = {kind: registry.create(kind, choice).model_copy() for kind, choice in methods.items()}
    needs = {need for method in fresh.values() for need in method.requirements()}
    values: dict[str, object] = {
        "strategy": "random",
        "detector": "energy" if methods.keys() == {"strategy"} else "auto",
        "encoder": "embeddings" if samples.embedded else "convnet:width=4",
        "training": TRAINING,
        "device": "cpu",
        **fresh,
    }
    if samples.embedded and Need.HIDDEN_LAYER in needs:
        values["neck"] = 16
    settings = resolve(QuerySettings.parse(values), samples, "the case")
    recipe = Recipe.of(settings)
    strategy = registry.create("strategy", settings.strategy)
    # The pool has embeddings beside its pixels, as if from an auxiliary encoder.
    strategy.require(f"the strategy {settings.strategy}", {*recipe.provides, Need.FROZEN_FEATURES})
    return recipe, Selector(strategy)


def _images(case: Case) -> tuple[Samples, torch.Tensor]:
    """Six noisy clusters as embeddings or as 8 x 8 images, labelled by cluster; and their embeddings."""
    rng = generator(0, "conformance")
    clusters = np.arange(IMAGES) % CLUSTERS
    points = rng.normal(size=(CLUSTERS, 192))[clusters] + rng.normal(size=(IMAGES, 192))
    embeddings = points[np.arange(IMAGES) % case.distinct].astype(np.float32)
    pixels = (128 + 40 * embeddings).clip(0, 255).astype(np.uint8).reshape(-1, 8, 8, 3)
    return Samples.from_rows(pixels if case.pixels else embeddings, clusters), torch.tensor(embeddings)
