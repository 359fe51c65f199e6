"""Frozen encoders that come with their weights."""

import hashlib
import json
import math
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from osal.config import LARGEST_IMAGE_SIZE
from osal.data.digests import folder_digest
from osal.data.images import Resizing
from osal.data.pixels import FULL_DEPTH
from osal.errors import OsalError, first_line
from osal.models.embedder import Description, Embedder
from osal.models.encoder import Frozen
from osal.registry import Need
from osal.storage.cache import Cache

IMAGENET = {"interpolation": "bicubic", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
DESCRIPTIONS = Cache("encoders")
PATCH_SIZES = Cache("patch-sizes")


class Pretrained(Frozen):
    """Any timm model, frozen. Give its name, `hf-hub:OWNER/NAME` or a folder as the encoder.

    On a CPU or GPU with bfloat16 instructions, embedding uses them, unless `exact` is set.
    """

    provides = frozenset({Need.PIXELS, Need.FROZEN_FEATURES})

    model: str
    exact: bool = False

    def default_size(self, source_size: int) -> int:
        return 112 if source_size else 224

    def fitting_size(self, size: int) -> int:
        """Remembered, as the description is."""
        key = self._key(size)
        if remembered := PATCH_SIZES.get([key]).get(key):
            return whole_patches(size, int(remembered))
        network = _create(self.model, size)
        patch = patch_size(network)
        if size % patch == 0:
            _described(key, network, size)  # so that the network is not made again to describe it
        PATCH_SIZES.put({key: b"%d" % patch})
        return whole_patches(size, patch)

    def open(self, size: int, source_size: int, device: torch.device, bit_depth: int = FULL_DEPTH) -> Embedder:
        description = self.describe(size)
        resizing = Resizing(size, source_size, description.interpolation, bit_depth)
        return Embedder(partial(self.load, size), description, resizing, device, self.exact)

    def describe(self, size: int) -> Description:
        """Remembered, since importing timm takes longer than all else that a run on cached images does first."""
        key = self._key(size)
        if remembered := DESCRIPTIONS.get([key]).get(key):
            return Description(**json.loads(remembered))
        return _described(key, _create(self.model, size), size)

    def load(self, size: int) -> nn.Module:
        """The network for this size. It is refused if its weights are not those that were described."""
        expected = self.describe(size)
        network = _create(self.model, size)
        if _described(self._key(size), network, size) != expected:
            raise OsalError(f"the weights of {self.model} have changed since they were last used; try again")
        return network

    def _key(self, size: int) -> bytes:
        name = folder_digest(Path(self.model)) if Path(self.model).is_dir() else self.model
        return repr((name, size, metadata.version("timm"))).encode()


class DinoV2(Pretrained):
    """DINOv2 ViT-S/14, frozen (Oquab et al., 2023). The default for photos."""

    model: str = "vit_small_patch14_dinov2.lvd142m"


def description_of(network: nn.Module) -> Description:
    """A hash of the network's weights, and the resizing and normalisation that it expects."""
    digest = hashlib.sha256(repr(getattr(network, "global_pool", "")).encode())
    for name, weights in network.state_dict().items():
        digest.update(name.encode() + weights.contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    config: Any = getattr(network, "pretrained_cfg", IMAGENET)
    return Description(digest.hexdigest(), config["interpolation"], list(config["mean"]), list(config["std"]))


def patch_size(network: nn.Module) -> int:
    """The side of the patches into which a transformer cuts an image; 1 for other networks."""
    for module in network.modules():
        sides = getattr(module, "patch_size", None)
        if isinstance(sides, int):
            return sides
        if isinstance(sides, tuple | list):
            return math.lcm(*sides)
    return 1


def whole_patches(size: int, patch: int) -> int:
    """The next multiple of the patch size. A transformer drops what lies to the right of and below its last patches."""
    return min(math.ceil(size / patch), LARGEST_IMAGE_SIZE // patch) * patch


def probe(network: nn.Module, size: int) -> Tensor:
    """Its embeddings of two fixed images, which show that it can take this size."""
    try:
        with torch.no_grad():
            embeddings = network.eval()(torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0)))
    except Exception as error:  # whatever the network raises
        raise OsalError(f"the encoder cannot take RGB images of {size} px: {first_line(error)}") from None
    if not isinstance(embeddings, Tensor) or embeddings.shape[:-1] != (2,):
        found = tuple(embeddings.shape) if isinstance(embeddings, Tensor) else type(embeddings).__name__
        raise OsalError(f"an encoder must return one vector for each image; for two, it returned {found}")
    return embeddings


def _described(key: bytes, network: nn.Module, size: int) -> Description:
    probe(network, size)
    description = description_of(network)
    DESCRIPTIONS.put({key: json.dumps(asdict(description)).encode()})
    return description


@torch.random.fork_rng(devices=[])  # timm draws weights before it loads them, which must not move the user's seed
def _create(name: str, size: int) -> nn.Module:
    import timm

    is_folder = Path(name).is_dir()
    if not (is_folder or name.startswith(("hf-hub:", "hf_hub:")) or timm.is_model(name)):
        raise OsalError(f"no encoder named {name!r}: expected one from `osal list`, a timm model, or a folder")
    source = f"local-dir:{name}" if is_folder else name
    try:
        try:
            network: nn.Module = timm.create_model(source, pretrained=True, num_classes=0, img_size=size)
        except TypeError:  # convolutional networks take any size, and have no such argument
            network = timm.create_model(source, pretrained=True, num_classes=0)
    except Exception as error:  # timm passes on whatever its hub client raises
        raise OsalError(f"cannot load the encoder {name}: {first_line(error)}") from None
    return network
