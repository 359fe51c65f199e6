import copy
import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import cloudpickle
from pydantic import Field
from torch import nn

from osal.data.digests import digest_of
from osal.errors import OsalError, first_line
from osal.models.embedder import Description
from osal.models.pretrained import Pretrained, description_of, patch_size, probe, whole_patches
from osal.utils.files import cache_folder, replacing

SIZE = 224


class Module(Pretrained):
    """A torch module given in Python as `encoder=`, frozen. It must map N x 3 x size x size to N x D.

    Pixels are normalised as for ImageNet, or as its `pretrained_cfg` says. A copy is kept in the cache, and `model`
    names that copy, so that other processes and later commands can use it.
    """

    model: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]  # never a path: only a pickle that osal wrote is loaded

    def default_size(self, source_size: int) -> int:
        return SIZE

    def fitting_size(self, size: int) -> int:
        return whole_patches(size, patch_size(self.load(size)))

    def describe(self, size: int) -> Description:
        return replace(description_of(self.load(size)), weights_digest=self.model)

    def load(self, size: int) -> nn.Module:
        try:
            network: nn.Module = cloudpickle.loads(_path(self.model).read_bytes())
        except Exception as error:  # it is gone, or its class cannot be imported here
            cause = "the cache no longer holds it" if isinstance(error, FileNotFoundError) else first_line(error)
            raise OsalError(f"cannot load the encoder that was given in Python: {cause}") from None
        return network


def keep(network: nn.Module, size: int | None) -> str:
    """The name under which the module can be used."""
    network = copy.deepcopy(network).cpu()
    size = whole_patches(size or SIZE, patch_size(network))
    _fit(network, size)
    # Its output counts too: the same weights give other embeddings once `forward` is edited.
    facts = asdict(description_of(network)), digest_of(probe(network, size).float().numpy())
    name = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
    with replacing(_path(name)) as scratch:
        scratch.write_bytes(cloudpickle.dumps(network))
    return f"module:model={name}"


def _fit(network: nn.Module, size: int) -> None:
    """A timm transformer that was built for a size between two multiples of its patch is rebuilt for the larger."""
    for module in network.modules():
        built_for = getattr(getattr(module, "patch_embed", None), "img_size", None)
        resize = getattr(module, "set_input_size", None)
        if built_for and resize and size - patch_size(module) < min(built_for) < size:
            resize(img_size=(size, size))


def _path(name: str) -> Path:
    return cache_folder("given") / f"{name}.pickle"
