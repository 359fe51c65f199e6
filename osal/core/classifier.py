"""A classifier that can say "unknown", by scikit-learn's conventions."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import validate_data

from osal.config import ModelSettings
from osal.conventions import UNKNOWN, Array
from osal.core import saving
from osal.core.fitting import Fit
from osal.core.labels import are_numbers, classes_among, label_codes, label_values, plain_labels
from osal.core.pool import Pool
from osal.core.predictor import Predictor
from osal.core.recipe import DetectorLike, EncoderLike, LearnerLike, recipe_for
from osal.data.memory import Images, as_samples, is_table_of_numbers, with_own_labels
from osal.data.samples import Samples
from osal.errors import InvalidData, OsalError, brief, first_line


class NotFitted(OsalError, exceptions.NotFittedError):  # type: ignore[misc]
    """The classifier was used before `fit`."""


class OpenSetClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gives each image a known class, or "unknown". It learns from unlabelled images too, if its learner can.

    Args:
        learner: What trains the classifier: a name, `file.py:Class`, a class or an instance. "auto" is `selftrain` on
            frozen features if some label in y says "unknown", and `plain` otherwise.
        detector: What scores an image, given in the same ways. "auto" is the learner's own.
        encoder: What turns images into features: a name, a timm model, a folder or an `nn.Module`. By default it is
            DINOv2, or `convnet` for small grey images. Embeddings need none.
        finetune: Train a pretrained encoder along with the classifier, in place of freezing it. A given module is
            copied, and stays as it is.
        image_size: The side in pixels of the images that the encoder sees.
        neck: The width of a ReLU layer under the classifier.
        training: How networks are trained, such as `{"epochs": 20, "lr": 0.001}`.
        threshold: The rule for calling an image unknown. "accept" keeps the share `accept` of the knowns, "f1"
            balances precision and recall on X, and "auto" is "f1" if some label in y says "unknown".
        accept: The share of knowns that the rule "accept" keeps.
        precision: Take the lowest threshold that is expected to reach this precision on X.
        seed: Decides every random number.
        device: "cpu", "cuda", "mps" or another of torch's names. "auto" is the best at hand.

    Attributes:
        classes_: The C classes and "unknown", sorted, of shape (C + 1,). If y held numbers, -1 stands for "unknown".
        threshold_: An image is unknown if its score is below this. It is None if the labels were too few to set one.
        n_features_in_: The width of the embeddings, if X held embeddings.

    Example:
        >>> import numpy as np, osal
        >>> y = np.repeat(["otter", "seal", "unknown"], 50)
        >>> X = np.repeat(4 * np.eye(3, 8), 50, axis=0) + np.random.default_rng(0).normal(size=(150, 8))
        >>> model = osal.OpenSetClassifier().fit(X, y)
        >>> model.predict(4 * np.eye(3, 8)).tolist()
        ['otter', 'seal', 'unknown']
    """

    def __init__(
        self,
        *,
        learner: LearnerLike = "auto",
        detector: DetectorLike = "auto",
        encoder: EncoderLike | None = None,
        finetune: bool = False,
        image_size: int | None = None,
        neck: int | None = None,
        training: Mapping[str, Any] | None = None,
        threshold: Literal["auto", "accept", "f1"] = "auto",
        accept: float = 0.95,
        precision: float | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.learner = learner
        self.detector = detector
        self.encoder = encoder
        self.finetune = finetune
        self.image_size = image_size
        self.neck = neck
        self.training = training
        self.threshold = threshold
        self.accept = accept
        self.precision = precision
        self.seed = seed
        self.device = device

    @classmethod
    def around(cls, predictor: Predictor, *, numeric: bool = False, columns: Sequence[str] = ()) -> Self:
        """A classifier that was fitted elsewhere in osal. Its parameters are those that it was fitted with.

        `numeric` says whether its classes are numbers, and `columns` are those of the DataFrame that it was fitted on.
        """
        keywords = predictor.recipe.keywords()
        model = cls(**{name: keywords[name] for name in cls._get_param_names()})
        if predictor.recipe.takes_embeddings:
            model.n_features_in_ = predictor.input_width
        if columns:
            model.feature_names_in_ = np.array(columns, object)
        return model._fitted(predictor, numeric)

    def fit(self, X: Images, y: ArrayLike | Sequence[str | int | None] | None = None) -> Self:
        """Train the classifier, and calibrate it on labels that it was not trained on.

        Args:
            X: N images: an array of embeddings (N x D) or of images (N x H x W x 3), a list of paths or of PIL
                images, a torch Dataset, or a source as for `--data`.
            y: For each image a class, "unknown", or None if it is unlabelled, of shape (N,). Among numbers, -1 is
                "unknown" and NaN is unlabelled. Leave y out to use the labels of a Dataset or of a source's
                training split.

        Returns:
            The classifier itself.

        Example:
            >>> some = np.where(np.arange(150) % 5 == 0, y, None)
            >>> model = osal.OpenSetClassifier(learner="selftrain").fit(X, some)
        """
        if y is None:
            samples, y = with_own_labels(X)
        else:
            samples = self._samples(X, reset=True)
        labels = plain_labels(y, "y")
        if len(labels) != len(samples):
            raise InvalidData(f"X has {len(samples):,} images, and y has {len(labels):,} labels")
        classes = classes_among(labels)
        if not classes:
            raise InvalidData("y names no class: each label is unknown or missing")
        codes = label_codes(labels, classes)
        keywords = self.get_params(deep=False)
        if self.learner == "auto" and UNKNOWN not in codes:  # there, selftrain keeps fewer knowns than `accept` says
            keywords["learner"] = "plain"
        _, recipe = recipe_for(samples, ModelSettings, keywords)
        fit = Fit(recipe, Pool.of(samples, recipe), classes, codes, querying=False)
        threshold = fit.predictor.threshold
        if len(classes) == 1 and threshold.value is None:
            raise InvalidData(f"the model would have no threshold: {threshold.aim}")
        return self._fitted(fit.predictor, are_numbers(labels))

    def predict(self, X: Images) -> Array:
        """Give each image its likeliest class, or "unknown" if its score is below `threshold_`.

        Args:
            X: n images, in any form that `fit` takes.

        Returns:
            One of `classes_` for each image, of shape (n,).

        Example:
            >>> model.predict(X[:2]).tolist()
            ['otter', 'otter']
        """
        decisions = self.predictor.decide(*self._outputs(X))
        labels: Array = self._values[decisions.labels]
        return labels

    def predict_proba(self, X: Images) -> Array:
        """Estimate each image's probability of each class and of "unknown".

        If no label said "unknown", nothing shows how likely that is, and it is 1 below the threshold and 0 above.
        Near the threshold, the likeliest column may differ from what `predict` says.

        Args:
            X: n images, in any form that `fit` takes.

        Returns:
            A column for each of `classes_`, of shape (n, C + 1). Rows sum to 1.

        Example:
            >>> model.predict_proba(X[:2]).shape
            (2, 3)
        """
        probabilities = self.predictor.probabilities(*self._outputs(X))
        return probabilities[:, np.argsort(self._values)]

    def score_samples(self, X: Images) -> Array:
        """Score each image with the detector. A higher score means more likely known.

        Args:
            X: n images, in any form that `fit` takes.

        Returns:
            The scores, of shape (n,).

        Example:
            >>> (model.score_samples(X[:2]) >= model.threshold_).tolist()
            [True, True]
        """
        return self._outputs(X)[0]

    def score(
        self, X: Images, y: ArrayLike | Sequence[str | int | None], sample_weight: ArrayLike | None = None
    ) -> float:
        """Measure the share of the labelled images that `predict` gets right, with "unknown" as a class.

        Args:
            X: n images, in any form that `fit` takes.
            y: Their labels, as `fit` takes them, of shape (n,). Unlabelled and skipped images are left out. An image
                of a class that the model lacks counts as wrong, so label it "unknown".
            sample_weight: A weight for each image, of shape (n,).

        Returns:
            The accuracy, from 0 to 1.

        Example:
            >>> model.score(X, y) > 0.9
            True
        """
        predicted = self.predictor.decide(*self._outputs(X)).labels
        labels = plain_labels(y, "y")
        classes = dict.fromkeys([*self.predictor.classes, *classes_among(labels)])
        truth = label_codes(labels, list(classes))
        if len(truth) != len(predicted):
            raise InvalidData(f"X has {len(predicted):,} images, and y has {len(truth):,} labels")
        is_labelled = truth >= UNKNOWN
        if not is_labelled.any():
            raise InvalidData("y holds no label")
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labelled]
        return float(np.average((predicted == truth)[is_labelled], weights=weights))

    def save(self, path: str | Path) -> None:
        """Write the fitted classifier to one safetensors file, which `osal.load` opens.

        The file names a frozen encoder, and does not hold its weights. Only an earlier model is overwritten.

        Args:
            path: The file to write.

        Example:
            >>> model.save("otters.safetensors")
        """
        if not isinstance(path, str | os.PathLike):
            raise OsalError(f"path = {brief(path)}: expected a path")
        columns = list(getattr(self, "feature_names_in_", ()))
        saving.save(self.predictor, Path(path), numeric=self._values.dtype.kind == "i", columns=columns)

    @property
    def predictor(self) -> Predictor:
        """The network, its detector and its calibration."""
        if not self.__sklearn_is_fitted__():
            raise NotFitted("this OpenSetClassifier is not fitted yet; call `fit` first")
        return self._predictor

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def _fitted(self, predictor: Predictor, numeric: bool) -> Self:
        self._predictor = predictor
        self._values = label_values(predictor.classes, numeric=numeric)
        self.classes_ = np.sort(self._values)
        self.threshold_ = predictor.threshold.value
        return self

    def _outputs(self, X: Images) -> tuple[Array, Array]:
        predictor = self.predictor
        return predictor.outputs(predictor.activations(self._samples(X, reset=False)))

    def _samples(self, X: Images, *, reset: bool) -> Samples:
        if not is_table_of_numbers(X):
            return as_samples(X)
        try:
            embeddings = validate_data(self, X, reset=reset, dtype=np.float32)
        except (ValueError, TypeError) as error:
            raise InvalidData(" ".join(str(error).split()) if "Reshape" in str(error) else first_line(error)) from None
        return as_samples(embeddings)
