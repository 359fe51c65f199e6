"""What the speed benchmarks share: clocks, and made-up pools."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import osal


def timed(work, *arguments, **options):
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def command(*arguments):
    """The seconds and the peak gigabytes, mapped files included, of a command in a process of its own."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "osal", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def rounds_of(**options):
    """The rows of a run that is thrown away."""
    with TemporaryDirectory() as folder:
        return osal.run(out=folder, **options).rounds


def made_up_pool(folder, images, classes=100, width=384):
    """Overlapping classes of five clusters each. Made once, and kept in `folder`."""
    path = Path(folder, f"made-up-{images}-{classes}.npz")
    if not path.exists():
        rng = np.random.default_rng(0)
        arrays = {}
        centres = (0.3 * rng.normal(size=(classes, 1, width)) + 0.3 * rng.normal(size=(classes, 5, width))).astype("f4")
        for split, count in (("train", images), ("test", min(images // 5, 10_000))):
            labels = rng.integers(classes, size=count)
            points = rng.standard_normal((count, width), "f4")
            points += centres[labels, rng.integers(5, size=count)]
            arrays |= {f"{split}_embeddings": points, f"{split}_labels": labels}
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **arrays)
    return path
