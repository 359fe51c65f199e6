import copy
import hashlib
from dataclasses import asdict, replace
from typing import Annotated, Self

from pydantic import Field
from torch import nn

from osal import plugins
from osal.data.digests import digest_of
from osal.models.embedder import Description
from osal.models.pretrained import Pretrained, description_of, patch_size, probe, whole_patches

SIZE = 224


class Module(Pretrained):
    """A torch module given in Python as `encoder=`. It must map N x 3 x size x size to N x D.

    It is frozen unless `finetune` is set. Pixels are normalised as for ImageNet, or as its `pretrained_cfg` says. A
    run, a project or a saved model keeps a copy in the cache, and `model` names that copy, so that other processes and
    later commands can use it.
    """

    model: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]  # never a path: only a pickle that osal wrote is loaded

    _network: nn.Module | None = None

    @classmethod
    def around(cls, network: nn.Module, size: int | None) -> Self:
        """The encoder for a copy of this network. It lives in memory until `keep` is called."""
        network = copy.deepcopy(network).cpu()
        size = whole_patches(size or SIZE, patch_size(network))
        _fit(network, size)
        # Its output counts too: the same weights give other embeddings once `forward` is edited.
        facts = asdict(description_of(network)), digest_of(probe(network, size).float().numpy())
        module = cls(model=hashlib.sha256(repr(facts).encode()).hexdigest()[:32])
        module._network = network
        return module

    @property
    def name(self) -> str:
        """What stands for it in settings."""
        return f"module:model={self.model}"

    def keep(self) -> None:
        """Copy the network into the cache, where its name finds it."""
        if self._network is not None:
            plugins.keep(self._network, self.model)

    def default_size(self, source_size: int) -> int:
        return SIZE

    def fitting_size(self, size: int) -> int:
        return whole_patches(size, patch_size(self.load(size)))

    def describe(self, size: int) -> Description:
        return replace(description_of(self.load(size)), weights_digest=self.model)

    def load(self, size: int) -> nn.Module:
        if self._network is not None:
            return copy.deepcopy(self._network)
        network: nn.Module = plugins.kept(self.model, "the encoder")
        return network


def _fit(network: nn.Module, size: int) -> None:
    """A timm transformer that was built for a size between two multiples of its patch is rebuilt for the larger."""
    for module in network.modules():
        built_for = getattr(getattr(module, "patch_embed", None), "img_size", None)
        resize = getattr(module, "set_input_size", None)
        if built_for and resize and size - patch_size(module) < min(built_for) < size:
            resize(img_size=(size, size))
