import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from osal.conventions import Array
from osal.data.cache import cached_embeddings
from osal.data.images import Resizing
from osal.data.samples import Samples
from osal.errors import OsalError, first_line
from osal.models.encoder import Frontend, Frozen
from osal.registry import Need


class Pretrained(Frozen):
    """Any timm model, frozen. Give its name, `hf-hub:OWNER/NAME` or a folder as the encoder.

    On a CPU with bfloat16 instructions, embedding uses them, unless `exact` is set.
    """

    provides = frozenset({Need.PIXELS, Need.FROZEN_FEATURES})

    model: str
    exact: bool = False

    def default_size(self, source_size: int) -> int:
        return 112 if source_size else 224

    def open(self, size: int, source_size: int, device: torch.device) -> Frontend:
        return Embedder(_load(self.model, size), size, source_size, device, self.exact)


class DinoV2(Pretrained):
    """DINOv2 ViT-S/14, frozen (Oquab et al., 2023). The default for photos."""

    model: str = "vit_small_patch14_dinov2.lvd142m"


class Embedder(Frontend):
    def __init__(self, network: nn.Module, size: int, source_size: int, device: torch.device, exact: bool) -> None:
        preprocessing: Any = network.pretrained_cfg
        self.resizing = Resizing(size, source_size, preprocessing["interpolation"])
        self.weights_digest = _digest(network)
        self.recipe = repr((self.weights_digest, self.resizing, preprocessing["mean"], preprocessing["std"], exact))
        self.is_halved = not exact and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self.mean, self.std = (
            torch.tensor(preprocessing[key], device=device).view(-1, 1, 1) for key in ("mean", "std")
        )
        self.network = network.eval().requires_grad_(False).to(device)

    def inputs(self, samples: Samples) -> Tensor:
        return torch.from_numpy(cached_embeddings(samples, self.recipe, self._embed))

    def prepare(self, samples: Samples) -> None:
        self.inputs(samples)

    def from_pixels(self, pixels: Tensor) -> Tensor:
        embeddings: Tensor = self.network((pixels - self.mean) / self.std)
        return embeddings

    @torch.inference_mode()
    def _embed(self, samples: Samples) -> Array:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.is_halved):
            return self.from_pixels(self.pixels(samples).to(self.mean.device) / 255).float().cpu().numpy()


def _load(name: str, size: int) -> nn.Module:
    import timm

    is_folder = Path(name).is_dir()
    if not (is_folder or name.startswith(("hf-hub:", "hf_hub:")) or timm.is_model(name)):
        raise OsalError(f"no encoder named {name!r}: expected one from `osal list`, a timm model, or a folder")
    source = f"local-dir:{name}" if is_folder else name
    try:
        try:
            return timm.create_model(source, pretrained=True, num_classes=0, img_size=size)
        except TypeError:  # convolutional networks take any size, and have no such argument
            return timm.create_model(source, pretrained=True, num_classes=0)
    except Exception as error:  # timm passes on whatever its hub client raises
        raise OsalError(f"cannot load the encoder {name}: {first_line(error)}") from None


def _digest(network: nn.Module) -> str:
    digest = hashlib.sha256(repr(getattr(network, "global_pool", "")).encode())
    for name, weights in network.state_dict().items():
        digest.update(name.encode() + weights.numpy().tobytes())
    return digest.hexdigest()
