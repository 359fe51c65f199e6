"""A project's answers, as the core takes them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from osal.config import ModelSettings
from osal.conventions import UNKNOWN, Array
from osal.core.batches import Selection, Selector
from osal.core.fitting import Fit
from osal.core.learner import ActiveLearner
from osal.core.predictor import Decisions, Predictor
from osal.errors import OsalError
from osal.project.answers import AnswerLog
from osal.project.pool import ProjectPool

RESEMBLANCE = 0.1  # the probability of being in a new class at which an earlier "unknown" is asked about again


class ProjectModel:
    """The model for the answers so far. The same answers give the same model.

    `outdated` are the positions whose "unknown" a later class puts in doubt. They count as unlabelled.
    """

    def __init__(self, pool: ProjectPool, log: AnswerLog, precision: float | None = None) -> None:
        self.pool = pool
        self.log = log
        self._answered = [batch for batch in log.batches if not batch.strata and log.has_answers(batch)]
        recipe = pool.project.recipe
        if precision is not None:
            checked = ModelSettings.parse({"precision": precision}).precision
            recipe = replace(recipe, rule=replace(recipe.rule, precision=checked))
        fit = Fit(recipe, pool.images, log.classes, pool.labels(log), round=len(self._answered))
        self.outdated = self._outdated_unknowns(fit)
        self.fit = fit.without(self.outdated)

    def learner(self) -> ActiveLearner:
        """It goes on after the last batch that has an answer."""
        project = self.pool.project
        last = Selection()
        if self._answered:
            batch = self._answered[-1]
            last = Selection(self.pool.rows(question.key for question in batch.questions), batch.state)
        return ActiveLearner.resumed(self.fit, Selector.of(project.recipe, project.settings), last)

    @property
    def has_known_label(self) -> bool:
        """Whether any image is labelled with a class, without which nothing can be predicted."""
        return bool((self.fit.labels >= 0).any())

    @property
    def predictor(self) -> Predictor:
        """The fitted predictor. It is an `OsalError` to ask before any class has a label."""
        if not self.has_known_label:
            raise OsalError(f"{self.pool.project.folder} has no label of any class yet; `osal label` asks for some")
        return self.fit.predictor

    @cached_property
    def decisions(self) -> Decisions:
        """For each position in the pool."""
        return self.predictor.decide(*self.fit.pool_outputs)

    @cached_property
    def unanswered(self) -> Array:
        """The positions of the images that are there, and that the model was not taught."""
        return np.flatnonzero(self.pool.is_present & (self.fit.labels < UNKNOWN))

    def _outdated_unknowns(self, fit: Fit) -> Array:
        """Images that look like a class which was added after they were answered "unknown"."""
        log = self.log
        counts = log.counts()
        unknowns = [key for key, each in log.latest.items() if each.answer == "unknown"]
        doubted = np.empty(0, np.int64)
        for name, place in log.added.items():
            earlier = self.pool.rows(key for key in unknowns if log.place[key] < place)
            memberships = fit.without(earlier).memberships if counts[name] and len(earlier) else None
            if memberships is not None:
                doubted = np.union1d(doubted, earlier[memberships[earlier, log.classes.index(name)] > RESEMBLANCE])
        return doubted
