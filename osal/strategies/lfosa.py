import numpy as np
from pydantic import PositiveFloat

from osal.conventions import Array
from osal.learners.trainer import Trainer
from osal.strategies import Strategy, View
from osal.strategies.scores import min_max, upper_posterior


class Lfosa(Strategy):
    """LfOSA (Ning et al., CVPR 2022): the images that a (K+1)-way detector is surest are known.

    The detector is trained with CE(z / T) on knowns and queried unknowns. Within each predicted known class, a
    two-Gaussian mixture is fitted to the largest logit, and the batch has the highest posteriors of the upper one.

    Departures: queried unknowns leave the pool; there is no two-dimensional bottleneck; posteriors are rounded to two
    places and ties fall at random, since the very surest images teach the least; a short batch is filled from the
    predicted unknowns.
    """

    adapted = True

    temperature: PositiveFloat = 0.5

    def select(self, view: View) -> Array:
        task = view.task.with_unknown_class()
        detector = task.new_model()
        Trainer.for_detector(detector, task).classify(lambda inputs: detector(inputs) / self.temperature)
        logits = detector.outputs(task.inputs).logits.cpu().numpy()[view.candidates]
        predicted = logits.argmax(1)
        # The predicted unknowns keep these scores, which are below every posterior.
        scores = min_max(logits[:, : view.n_classes].max(1) - logits[:, -1]) - 2
        for label in np.unique(predicted[predicted < view.n_classes]):
            members = predicted == label
            scores[members] = upper_posterior(logits[members, label], 2, view.rng).round(2)
        return view.candidates[np.argsort(-scores, kind="stable")[: view.budget]]
