"""Where a network runs, in what precision, and on how many images at once."""

from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor

from osal.errors import OsalError, first_line
from osal.utils.blocks import blocks, joined_tensor
from osal.utils.progress import track

GPU_BATCHES = 8  # a GPU takes so many of a CPU's batches at once


def pick_device(name: str) -> torch.device:
    """The device with this name, if it works. "auto" is the best at hand."""
    if name == "auto":
        name = _best_device()
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OsalError(f"cannot use the device {name!r}: {first_line(error)[:160]}") from None
    return torch.device(name)


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def batch_size(on_cpu: int, device: torch.device) -> int:
    """How many images the device takes at once, given how many a CPU takes."""
    return on_cpu * (GPU_BATCHES if device.type == "cuda" else 1)


def in_batches(function: Callable[[Tensor], Tensor], inputs: Tensor, size: int, device: torch.device) -> Tensor:
    """The function of all inputs, on the device. Batches are halved for as long as it runs out of memory."""

    def results() -> Iterator[Tensor]:
        fitting = size
        for block in track(blocks(len(inputs), size), "Scoring"):
            while True:
                try:
                    parts = [function(batch.to(device)) for batch in inputs[block].split(fitting)]
                    break
                except torch.OutOfMemoryError:
                    fitting //= 2
                    if not fitting:
                        raise
            yield from parts

    return joined_tensor(results(), len(inputs), device)
