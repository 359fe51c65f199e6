"""The GPU's results against the CPU's, and the time of each. It fails if they disagree.

python benchmarks/gpu.py [ENCODER]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tables import heading, row
from timing import made_up_pool, rounds_of, timed

import osal
from osal.data import readers
from osal.models.encoder import find_encoder
from osal.models.model import Model

GPU = "cuda"
failures = []


def compare(work, what, measure, tolerance):
    """`measure` gives a figure for a device. Devices draw different random numbers, hence the tolerances."""
    cpu_seconds, on_cpu = timed(measure, "cpu")
    gpu_seconds, on_gpu = timed(measure, GPU)
    if not abs(on_cpu - on_gpu) <= tolerance:
        failures.append(work)
    row(work, what, f"{on_cpu:.4f}", f"{on_gpu:.4f}", f"{cpu_seconds:.1f}", f"{gpu_seconds:.1f}")


def last_accuracy(**options):
    return lambda device: rounds_of(device=device, **options)[-1]["accuracy"]


def embedding(encoder):
    images = readers.read("glyphs").train[::8]
    exact = find_encoder(encoder).model_copy(update={"exact": True}).open(112, 0, torch.device("cpu"))
    expected = exact.inputs(images[:200])
    preprocessors = {device: find_encoder(encoder).open(112, 0, torch.device(device)) for device in ("cpu", GPU)}
    for preprocessor in preprocessors.values():
        preprocessor.inputs(readers.read("glyphs").test[:256])

    def least_cosine(device):
        embeddings = preprocessors[device].inputs(images)
        return float(torch.cosine_similarity(embeddings[:200], expected).min())

    return least_cosine


def short_of_memory():
    """Scoring with 200 MB, where a whole batch takes several GB."""
    model = Model(find_encoder("wrn-28-2").backbone(3), 0, 10)
    pixels = torch.randint(256, (4096, 3, 32, 32), dtype=torch.uint8)

    def mean_logit(device):
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + 200e6
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
        logits = model.place(torch.device(device)).outputs(pixels).logits
        torch.cuda.set_per_process_memory_fraction(1.0)
        return float(logits.abs().mean())

    return mean_logit


def main(folder, encoder="dinov2"):
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    os.environ["OSAL_CACHE"] = str(folder / "cache")
    print(torch.cuda.get_device_name(), "against", torch.get_num_threads(), "threads")
    rounds_of(device=GPU, rounds=1, strategy="pal", pool_size=2000)  # the libraries' first use is not timed
    heading("Work", "Figure", "CPU", "GPU", "CPU, s", "GPU, s")
    compare("embedding 3,000 images", "least cosine to float32", embedding(encoder), 0.01)
    frozen = {"data": made_up_pool(folder, 50_000), "known": 20, "budget": 500, "rounds": 3}
    for strategy in ("scout", "pal", "eaoa"):
        compare(f"`{strategy}`, frozen", "accuracy", last_accuracy(strategy=strategy, **frozen), 0.03)
    network = {"encoder": "wrn-28-2", "known": 10, "initial": 100, "benchmark": "none", "holdout": 0}
    network |= {"pool_size": 8000, "training": {"min_steps": 300, "epochs": 1}, "detector": "energy"}
    stored = osal.run(out=folder / "run", device=GPU, rounds=0, **network).folder
    compare("training WRN-28-2", "accuracy", last_accuracy(rounds=0, **network), 0.03)

    def mean_auroc(device):
        metrics = osal.evaluate(stored, detectors="msp,energy,odin,react,knn,vim", sample=1000, device=device).metrics
        return np.mean([each["auroc"] for each in metrics])

    compare("six detectors on one model", "mean AUROC", mean_auroc, 0.002)
    compare("scoring, short of memory", "mean logit", short_of_memory(), 0.001)
    return f"The devices disagree on: {', '.join(failures)}" if failures else None


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), *sys.argv[1:]))
