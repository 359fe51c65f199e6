"""Seeding the global generators, for code that does not take one of its own."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from osal.conventions import Generator


@contextmanager
def globally_seeded(rng: Generator, device: torch.device) -> Iterator[None]:
    """Seed the generators of torch, NumPy and Python, and give the host program its own states back afterwards."""
    seed = int(rng.integers(2**32))
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    is_cpu = device.type == "cpu"
    forked = torch.random.fork_rng(devices=[]) if is_cpu else torch.random.fork_rng([device], device_type=device.type)
    with forked:
        seed_torch = torch.default_generator.manual_seed if is_cpu else torch.manual_seed
        seed_torch(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
