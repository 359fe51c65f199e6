import warnings

import numpy as np
from pydantic import PositiveFloat

from osal.conventions import Array
from osal.strategies import Strategy, View, highest
from osal.strategies.scores import margin
from osal.utils.neighbors import unit


class OpenMargin(Strategy):
    """Margin sampling with "unknown" as one more class, as people write it by hand.

    scikit-learn's logistic regression is fitted to the unit features of all answers, and the batch has the smallest
    gaps between its two largest probabilities. It minimises sum_i w_i CE_i + penalty |W|^2, so its C is
    1 / (2 penalty). With `balanced`, the weights w make all classes count alike. While all answers are the same, the
    batch is random.
    """

    penalty: PositiveFloat = 0.02
    balanced: bool = True

    def select(self, view: View) -> Array:
        from sklearn.linear_model import LogisticRegression  # slow to import

        answers = view.labels[view.task.answered]
        if len(np.unique(answers)) < 2:
            return view.at_random()
        features = unit(view.features)
        class_weight = "balanced" if self.balanced else None
        regression = LogisticRegression(C=1 / (2 * self.penalty), class_weight=class_weight, max_iter=1000)
        with warnings.catch_warnings():
            # One or two answers a class are usual here, and scikit-learn would take them for a regression target.
            warnings.filterwarnings("ignore", "The number of unique classes")
            regression.fit(features[view.task.answered], answers)
        return highest(-margin(regression.predict_proba(features)), view.candidates, view.budget)
