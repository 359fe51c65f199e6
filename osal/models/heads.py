"""Heads beside, or in place of, the linear classifier."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

Similarity = Literal["i", "e", "c"]


class OneVsAll(nn.Linear):
    """Two logits a class, "is not" and "is"; their softmax gives r_c, the probability that an image is of class c."""

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__(width, 2 * n_classes, bias=False)

    @staticmethod
    def log_odds(logits: Tensor) -> Tensor:
        """From logits, N x 2 classes, to log(r_c / (1 - r_c)), N x classes."""
        is_not, is_class = logits.chunk(2, dim=1)
        return is_class - is_not

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        """-log r_y - log(1 - r_c) for each image, where c is the most accepting wrong class."""
        odds = OneVsAll.log_odds(logits)
        own = labels[:, None]
        hardest = functional.softplus(odds).scatter(1, own, 0.0).amax(1)
        return functional.softplus(-odds.gather(1, own))[:, 0] + hardest

    @staticmethod
    def entropies(logits: Tensor) -> Tensor:
        """The binary entropy H(r_c, 1 - r_c) of each image and class."""
        return binary_entropy(OneVsAll.log_odds(logits))


def binary_entropy(log_odds: Tensor) -> Tensor:
    """The entropy in nats of each probability, which is given as log(p / (1 - p))."""
    return functional.softplus(log_odds) - log_odds * log_odds.sigmoid()


class Decomposed(nn.Module):
    """Generalized ODIN's classifier, h_k(f) / g(f)."""

    def __init__(self, width: int, n_classes: int, similarity: Similarity) -> None:
        super().__init__()
        self.similarity = similarity
        self.classes = nn.Linear(width, n_classes)
        self.gate = nn.Sequential(nn.Linear(width, 1), nn.BatchNorm1d(1), nn.Sigmoid())

    def dividend(self, features: Tensor) -> Tensor:
        """h_k(f) for each image and class: an inner product, a cosine, or minus a squared distance."""
        weight = self.classes.weight
        if self.similarity == "i":
            return functional.linear(features, weight, self.classes.bias)
        if self.similarity == "c":
            return functional.normalize(features, eps=1e-4) @ functional.normalize(weight, eps=1e-4).T
        features = functional.rms_norm(features, weight.shape[1:], eps=1e-8)
        squared = features.square().sum(1, keepdim=True) - 2 * features @ weight.T + weight.square().sum(1)
        return squared / -weight.size(1)

    def divisor(self, features: Tensor) -> Tensor:
        """g(f), N x 1, kept above zero."""
        divisor: Tensor = self.gate(features)
        return divisor.clamp(min=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        """From features, N x width, to logits, N x classes."""
        return self.dividend(features) / self.divisor(features)
