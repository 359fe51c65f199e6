"""CUDA graphs. Launching a small network's kernels one by one takes several times as long as running them."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
WARM_UP = 3  # calls in which libraries choose their kernels and optimisers make their state


def replayed(function: Callable[..., T], device: torch.device) -> Callable[..., T]:
    return Replay(function, device) if device.type == "cuda" else function


class Replay(Generic[T]):
    """Records a function's kernels once for each shape of its arguments, and from then on launches them as one.

    Its Python runs only until then. So all that varies must be among its arguments, which are tensors or floats, and
    it must not read a tensor on the host. Each call overwrites the last one's results.
    """

    def __init__(self, function: Callable[..., T], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._calls = Counter[tuple[torch.Size, ...]]()
        self._recordings: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], T]] = {}

    def __call__(self, *values: Tensor | float) -> T:
        arguments = [each if isinstance(each, Tensor) else torch.full((), each, device=self._device) for each in values]
        shapes = tuple(each.shape for each in arguments)
        self._calls[shapes] += 1
        with torch.cuda.device(self._device):
            if self._calls[shapes] <= WARM_UP:
                return self._run(arguments)
            if shapes not in self._recordings:
                self._recordings[shapes] = self._record([each.clone() for each in arguments])
            graph, slots, results = self._recordings[shapes]
            for slot, argument in zip(slots, arguments, strict=True):
                slot.copy_(argument)
            graph.replay()
        return results

    def _run(self, arguments: list[Tensor]) -> T:
        """On the stream that will be recorded, since autograd ties each gradient to the stream that first made it."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*capturable=True")  # an optimiser's, which will be recorded
            results = self._function(*arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return results

    def _record(self, slots: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], T]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            return graph, slots, self._function(*slots)
