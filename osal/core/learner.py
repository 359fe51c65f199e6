"""The loop of active learning, for whoever plays the oracle."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from osal.config import QuerySettings, comma_separated
from osal.conventions import SKIPPED, UNKNOWN, UNLABELLED, Array, generator
from osal.core.batches import FOR_PEOPLE, Selection, Selector
from osal.core.fitting import Fit
from osal.core.labels import are_numbers, class_names, label_codes, label_values, plain_labels
from osal.core.pool import Pool
from osal.core.recipe import DetectorLike, EncoderLike, LearnerLike, recipe_for
from osal.data.memory import Images, as_samples, column_names
from osal.errors import OsalError, brief
from osal.strategies import Strategy

if TYPE_CHECKING:
    from osal.core.classifier import OpenSetClassifier

StrategyLike = str | type[Strategy] | Strategy


class ActiveLearner:
    """Picks what to label from a pool, and learns from the answers.

    It works in memory. The same images, settings and answers give the same picks.

    Args:
        X: The pool of N images: an array of embeddings (N x D) or of images (N x H x W x 3), a list of paths or of
            PIL images, a torch Dataset, or a source as for `--data`. Labels that it holds are not read.
        classes: The names of the classes that you want, or their numbers. Anything else is "unknown".
        strategy: What picks a batch: a name, `file.py:Class`, a class or an instance.
        learner: What trains the classifier, given in the same ways. "auto" is `selftrain` on frozen features, and
            `plain` otherwise.
        detector: What scores an image, given in the same ways. "auto" is the learner's own.
        encoder: What turns images into features: a name, a timm model, a folder or an `nn.Module`. By default it is
            DINOv2, or `convnet` for small grey images.
        finetune: Train a pretrained encoder along with the classifier, in place of freezing it.
        aux_encoder: A frozen encoder for the strategies that need one beside a trainable encoder.
        image_size: The side in pixels of the images that the encoder sees.
        neck: The width of a ReLU layer under the classifier.
        training: How networks are trained, such as `{"epochs": 20, "lr": 0.001}`.
        threshold: The rule for calling an image unknown. "accept" keeps the share `accept` of the knowns, "f1"
            balances precision and recall on the pool, and "auto" is "f1" once an answer says "unknown".
        accept: The share of knowns that the rule "accept" keeps.
        precision: Take the lowest threshold that is expected to reach this precision on the pool.
        spot_checks: The share of a batch that checks images of which the model is sure, where knowns are rare. By
            default it is a quarter on frozen features.
        defer_duplicates: Ask about near-duplicates of an answered image only when nothing else is left. By default
            this is on for frozen features.
        seed: Decides every random number.
        device: "cpu", "cuda", "mps" or another of torch's names. "auto" is the best at hand.

    Attributes:
        classes: The names of the classes.
        ids: A name for each of the N images: its path within a source, its whole path, or else its position.

    Example:
        >>> import numpy as np, osal
        >>> truth = np.repeat(["otter", "seal", "unknown"], 50)
        >>> X = np.repeat(4 * np.eye(3, 8), 50, axis=0) + np.random.default_rng(0).normal(size=(150, 8))
        >>> learner = osal.ActiveLearner(X, classes=["otter", "seal"])
        >>> rows = learner.query(24)
        >>> learner.teach(rows, truth[rows])
        >>> learner.model.predict(X[:2]).tolist()
        ['otter', 'otter']
    """

    def __init__(
        self,
        X: Images,
        classes: str | Sequence[str] | Sequence[int],
        *,
        strategy: StrategyLike = "scout",
        learner: LearnerLike = "auto",
        detector: DetectorLike = "auto",
        encoder: EncoderLike | None = None,
        finetune: bool = False,
        aux_encoder: str | None = None,
        image_size: int | None = None,
        neck: int | None = None,
        training: Mapping[str, Any] | None = None,
        threshold: Literal["auto", "accept", "f1"] = "auto",
        accept: float = 0.95,
        precision: float | None = None,
        spot_checks: float | None = None,
        defer_duplicates: bool | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        keywords = {name: value for name, value in locals().items() if name in QuerySettings.model_fields}
        given_classes = plain_labels(comma_separated(classes), "classes")
        names = class_names(given_classes)
        samples = as_samples(X)
        settings, recipe = recipe_for(samples, QuerySettings, keywords)
        if recipe.is_frozen:
            unset = {name: value for name, value in FOR_PEOPLE.items() if keywords[name] is None}
            settings = settings.model_copy(update=unset)
        selector = Selector.of(recipe, settings)
        # A source is often sorted by class, so a strategy sees the images in another order.
        rows = generator(recipe.seed, "shuffle").permutation(len(samples))
        fit = Fit(recipe, Pool.of(samples[rows], recipe), names, np.full(len(rows), UNLABELLED))
        self._start(fit, selector, Selection(), rows)
        self.ids: Array = samples.ids
        self._is_numeric = are_numbers(given_classes)
        self._columns = column_names(X)

    @classmethod
    def resumed(cls, fit: Fit, selector: Selector, last: Selection) -> Self:
        """For runs and projects, which keep the answers: go on after the batch `last`. Rows are the pool's own."""
        learner = cls.__new__(cls)
        learner._start(fit, selector, last, np.arange(len(fit.pool)))
        return learner

    def _start(self, fit: Fit, selector: Selector, last: Selection, rows: Array) -> None:
        self.fit = fit
        self.classes = fit.classes
        self.ids = np.arange(len(rows))
        self.selection: Selection | None = None  # of the last query, until it has an answer
        self._selector = selector
        self.last_selection = last
        self._rows = rows
        self._positions = np.argsort(rows)
        self._is_numeric = False
        self._columns = []

    def query(self, budget: int, *, pending: ArrayLike = (), exclude: ArrayLike = ()) -> Array:
        """Choose the next images to label. Until `teach` is called, the same call gives the same images.

        Args:
            budget: How many. There are fewer only if the pool runs out.
            pending: Positions in X that are being labelled elsewhere. The strategy looks at other parts of the pool.
            exclude: Positions in X that are not to be chosen.

        Returns:
            An integer array of positions in X, of shape (budget,). None of them has an answer.

        Example:
            >>> rows = learner.query(24)
            >>> more = learner.query(24, pending=rows)  # for a second person
        """
        if isinstance(budget, bool) or not isinstance(budget, int | np.integer) or budget < 1:
            raise OsalError(f"budget = {brief(budget)}: expected a whole number of at least 1")
        pending_positions = self._positions_of(pending, "pending")
        excluded_positions = self._positions_of(exclude, "exclude")
        self.selection = self._selector.select(
            self.fit, int(budget), self.last_selection, pending_positions, excluded_positions
        )
        return self._rows[self.selection.positions]

    def teach(self, rows: ArrayLike, labels: ArrayLike | Sequence[str | int | None]) -> None:
        """Give answers, to a batch or to any other images. If one is faulty, none is taken.

        Args:
            rows: Positions in X, of shape (n,).
            labels: For each a class, "unknown" or "skip", of shape (n,). A later answer replaces an earlier one, and
                None takes it back. Among numbers, -1 is "unknown".

        Example:
            >>> learner.teach([0, 60, 149], ["otter", "seal", "unknown"])
        """
        positions = self._positions_of(rows, "rows")
        codes = label_codes(plain_labels(labels), self.classes)
        if len(codes) != len(positions):
            raise OsalError(f"there are {len(positions)} rows and {len(codes)} labels")
        answers = self.fit.labels.copy()
        answers[positions] = codes
        conflicting = positions[answers[positions] != codes]
        if len(conflicting):
            raise OsalError(f"row {self._rows[conflicting[0]]} is given twice, with different labels")
        round = self.fit.round
        if self.selection and (answers[self.selection.positions] != UNLABELLED).any():
            round += 1
            self.last_selection = self.selection
            self.selection = None
        self.fit = replace(self.fit, labels=answers, round=round)

    def suggest(self, rows: ArrayLike) -> Array:
        """The likeliest answer for each of these images, to show a person. It is quicker to get than `model`.

        Args:
            rows: Positions in X, of shape (n,).

        Returns:
            A class or "unknown" for each, of shape (n,); or None for each, until a class has a label.

        Example:
            >>> learner.suggest([1, 61]).tolist()
            ['otter', 'seal']
        """
        positions = self._positions_of(rows, "rows")
        if not (self.fit.labels >= 0).any():
            return np.full(len(positions), None)
        if self.fit.memberships is None:
            labels = self.fit.predictor.decide(*self.fit.pool_outputs).labels[positions]
        else:
            known = self.fit.memberships[positions]
            labels = np.c_[known, 1 - known.sum(1)].argmax(1)
        suggestions: Array = label_values(self.classes, numeric=self._is_numeric)[labels]
        return suggestions

    @property
    def labels(self) -> Array:
        """The answer for each image in X, of shape (N,): a class, "unknown", "skip", or None."""
        codes = self.fit.labels[self._positions]
        values = label_values(self.classes, numeric=self._is_numeric).astype(object)
        labels: Array = values[codes.clip(UNKNOWN)]
        labels[codes == UNLABELLED] = None
        labels[codes == SKIPPED] = "skip"
        return labels

    @property
    def model(self) -> "OpenSetClassifier":
        """The fitted classifier for the answers so far. Later answers leave it as it is."""
        from osal.core.classifier import OpenSetClassifier  # scikit-learn is slow to import

        if not (self.fit.labels >= 0).any():
            raise OsalError("there is no model before some class has a label; `teach` gives one")
        return OpenSetClassifier.around(self.fit.predictor, numeric=self._is_numeric, columns=self._columns)

    def __repr__(self) -> str:
        answered = (self.fit.labels != UNLABELLED).sum()
        return f"<ActiveLearner: {len(self._rows):,} images, {len(self.classes):,} classes, {answered:,} answers>"

    def _positions_of(self, rows: ArrayLike, what: str) -> Array:
        try:
            array = np.asarray(rows)
        except ValueError:  # its rows differ in length
            array = np.empty((0, 0))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise OsalError(f"{what} = {brief(rows)}: expected a list or an array of positions in X")
        outside = array[(array < 0) | (array >= len(self._rows))]
        if len(outside):
            raise OsalError(f"{what} holds {outside[0]}, and the positions in X run from 0 to {len(self._rows) - 1}")
        return self._positions[array.astype(np.int64)]
