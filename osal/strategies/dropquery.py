import torch
from pydantic import PositiveInt

from osal.config import ProperShare
from osal.conventions import Array
from osal.models.model import torch_generator
from osal.strategies import Strategy, View, topped_up
from osal.strategies.batches import central
from osal.utils.neighbors import unit


class DropQuery(Strategy):
    """DropQuery (Gupte et al., 2024): central images among those whose prediction dropout changes.

    Candidates disagree with the clean prediction in most of `passes` passes, or in one if that leaves fewer than
    25 budgets. k-means on their unit features picks the batch. With no labels, all images are candidates.

    Departure: dropout is applied to the run's own classifier, where the authors train a head with it.
    """

    adapted = True
    cold_start = True

    dropout: ProperShare = 0.75
    passes: PositiveInt = 3

    def select(self, view: View) -> Array:
        doubtful = view.candidates
        if len(view.task.known):
            changes = self.changes(view)
            doubtful, _ = view.divide(changes > self.passes / 2)
            if len(doubtful) < 25 * view.budget:
                doubtful, _ = view.divide(changes > 0)
        if len(doubtful) <= view.budget:
            return topped_up(doubtful, view.at_random(), view.budget)
        return central(doubtful, unit(view.features), view.budget, view.rng)

    def changes(self, view: View) -> Array:
        """In how many passes each image's prediction changes."""
        features = view.outputs.features
        source = torch_generator(view.rng, view.model.device)
        clean = view.outputs.logits.argmax(1)
        changes = features.new_zeros(len(features))
        for _ in range(self.passes):
            kept = torch.empty_like(features).uniform_(generator=source).ge_(self.dropout)
            thinned = kept.mul_(features).div_(1 - self.dropout)
            changes += view.model.classifier(thinned).argmax(1) != clean
        return changes.cpu().numpy()
