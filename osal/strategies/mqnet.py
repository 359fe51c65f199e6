import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from osal.conventions import UNKNOWN, Array, Generator
from osal.models.model import torch_generator
from osal.registry import Need
from osal.strategies import Strategy, View, highest
from osal.utils.neighbors import nearest


class MetaQueryNet(Strategy):
    """MQ-Net (Park et al., NeurIPS 2022): a small monotone network learns to weigh purity against informativeness.

    Purity is the largest cosine to a known label, and informativeness is 1 - max p; each enters as exp of its z-score
    over the pool. The network is trained to rank earlier queries by the loss that the classifier had on them, with 0
    for unknowns. The first round adds the two.

    Departures: a frozen encoder stands in for CSI; informativeness is the CONF mode, not a learned loss; the network
    learns from all earlier rounds, on the inputs that it saw, by Adam; pairs of equal loss are left out; the whole
    pool is scored.
    """

    needs = frozenset({Need.FROZEN_FEATURES})
    adapted = True

    steps: PositiveInt = 300

    def select(self, view: View) -> Array:
        purity = -nearest(view.task.frozen, view.task.frozen[view.task.known])[0][:, 0]
        raw = np.stack([1 - view.probabilities.max(1), purity], 1)
        inputs = np.exp(((raw - raw[view.candidates].mean(0)) / (raw[view.candidates].std(0) + 1e-9)).clip(max=20))

        history = view.state.setdefault("history", [])
        for position, seen, losses in view.state.get("pending", []):
            if (label := view.labels[position]) >= UNKNOWN:
                history.append([*seen, losses[label] if label >= 0 else 0.0])
        scores = self.fit(np.array(history), view.rng)(torch.tensor(inputs)).numpy() if history else inputs.sum(1)
        batch = highest(scores, view.candidates, view.budget)
        parts = batch, inputs[batch], -np.log(view.probabilities[batch].clip(1e-12)).round(4)
        view.state["pending"] = [list(each) for each in zip(*(part.tolist() for part in parts), strict=True)]
        return batch

    def fit(self, history: Array, rng: Generator) -> nn.Module:
        scorer, examples = Skyline(rng), torch.tensor(history)
        optimizer = torch.optim.Adam(scorer.parameters(), 0.01)
        for pairs in torch.tensor(rng.integers(len(history), size=(self.steps, 2, 64))):
            (first, second), (first_loss, second_loss) = scorer(examples[pairs, :2]), examples[pairs, 2]
            order = (first_loss - second_loss).sign()
            optimizer.zero_grad()
            (order.abs() * (1 - order * (first - second)).relu()).mean().backward()
            optimizer.step()
        return scorer.requires_grad_(False)


class Skyline(nn.Module):
    """2-64-1, with weights that are never negative, so that the score cannot fall as either input rises."""

    def __init__(self, rng: Generator) -> None:
        super().__init__()
        source = torch_generator(rng)
        self.first, self.bias, self.second = (
            nn.Parameter(torch.rand(shape, generator=source, dtype=torch.float64)) for shape in ((2, 64), (64,), (64,))
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs @ self.first.abs() + self.bias).sigmoid() @ self.second.abs()
