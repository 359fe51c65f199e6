import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from osal.conventions import UNKNOWN, Array, Generator
from osal.models.model import torch_generator
from osal.registry import Need
from osal.strategies import Strategy, View, highest
from osal.strategies.batches import take_turns
from osal.strategies.scores import margin, percentiles
from osal.utils.neighbors import nearest


class MetaQueryNet(Strategy):
    """MQ-Net (Park et al., NeurIPS 2022): a small monotone network learns to weigh purity against informativeness.

    Purity is the largest cosine to a known label, and informativeness is 1 - margin; each enters as exp of a z-score
    over the pool. The network is trained to rank earlier queries by the loss that the classifier had on them, with 0
    for unknowns. The first round adds the two.

    Departures for frozen features: predicted classes take turns to give their best, since the cosines within a tight
    class are higher than any within a loose one; the z-scores are those of ranks, since purity's long upper tail would
    drown informativeness; a frozen encoder stands in for CSI; informativeness is not a learned loss, nor the CONF
    mode's 1 - max p, which mostly repeats that an image is impure.

    Other departures: the network learns from all earlier rounds, on the inputs that it saw, by Adam; pairs of equal
    loss are left out; the whole pool is scored.
    """

    needs = frozenset({Need.FROZEN_FEATURES})
    adapted = True

    steps: PositiveInt = 300

    def select(self, view: View) -> Array:
        squared, _ = nearest(view.task.frozen, view.task.frozen[view.task.known])
        informativeness = _scaled(1 - margin(view.probabilities), view.candidates)
        purity = _scaled(-squared[:, 0], view.candidates)
        inputs = np.stack([informativeness, purity], 1)

        history = self.answered_queries(view)
        scores = inputs.sum(1)
        if history:
            scorer = self.fit(np.array(history), view.rng)
            scores = scorer(torch.tensor(inputs)).numpy()
        ranked = highest(scores, view.candidates)
        batch = take_turns(ranked, view.probabilities.argmax(1)[ranked], view.budget)

        # Which class's loss is the target is known only once the batch is answered.
        losses = -np.log(view.probabilities[batch].clip(1e-12)).round(4)
        pending = zip(batch.tolist(), inputs[batch].tolist(), losses.tolist(), strict=True)
        view.state["pending"] = [list(each) for each in pending]
        return batch

    def answered_queries(self, view: View) -> list[list[float]]:
        """Add the last batch to the stored history, whose rows are a query's two inputs and its loss."""
        history: list[list[float]] = view.state.setdefault("history", [])
        for position, inputs, losses in view.state.get("pending", []):
            label = view.labels[position]
            if label >= UNKNOWN:
                history.append([*inputs, losses[label] if label >= 0 else 0.0])
        return history

    def fit(self, history: Array, rng: Generator) -> nn.Module:
        """Train a new scorer to order random pairs from the history by their losses."""
        scorer = Skyline(rng)
        examples = torch.tensor(history)
        optimizer = torch.optim.Adam(scorer.parameters(), 0.01)
        for pairs in torch.tensor(rng.integers(len(history), size=(self.steps, 2, 64))):
            first, second = scorer(examples[pairs, :2])
            first_loss, second_loss = examples[pairs, 2]
            order = (first_loss - second_loss).sign()
            optimizer.zero_grad()
            (order.abs() * (1 - order * (first - second)).relu()).mean().backward()
            optimizer.step()
        return scorer.requires_grad_(False)


def _scaled(values: Array, candidates: Array) -> Array:
    """exp of the z-score of each value's rank, with the mean and the deviation of the candidates."""
    ranks = percentiles(values)
    z_scores = (ranks - ranks[candidates].mean()) / (ranks[candidates].std() + 1e-9)
    scaled: Array = np.exp(z_scores.clip(max=20))
    return scaled


class Skyline(nn.Module):
    """2-64-1, with weights that are never negative, so that the score cannot fall as either input rises."""

    def __init__(self, rng: Generator) -> None:
        super().__init__()
        source = torch_generator(rng)
        self.first = nn.Parameter(torch.rand(2, 64, generator=source, dtype=torch.float64))
        self.bias = nn.Parameter(torch.rand(64, generator=source, dtype=torch.float64))
        self.second = nn.Parameter(torch.rand(64, generator=source, dtype=torch.float64))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs @ self.first.abs() + self.bias).sigmoid() @ self.second.abs()
