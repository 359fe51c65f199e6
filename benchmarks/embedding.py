"""Embedding with DINOv2 ViT-S, against a plain DataLoader, the bare model, and other runtimes.

python benchmarks/embedding.py photos FOLDER      # its first images are enlarged to 12 megapixels, with grain
python benchmarks/embedding.py small|runtimes CIFAR10_FOLDER      # runtimes needs `pip install openvino`
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from tables import heading, percent, row
from timing import timed
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from osal.data import readers
from osal.data.images import open_image
from osal.models.embedder import BATCH
from osal.models.encoder import find_encoder

PHOTOS = 96
THUMBNAILS = 1000
TESTED = 1500


def warm(size, source_size=0):
    embedder = find_encoder("dinov2").open(size, source_size, torch.device("cpu"))
    embedder.from_pixels(torch.rand(BATCH, 3, size, size))
    return embedder


def bare(embedder, count):
    batches = torch.rand(3 * BATCH, 3, embedder.resizing.size, embedder.resizing.size).split(embedder.at_once)
    return timed(list, map(embedder.network, batches))[0] * count / (3 * BATCH)


def photos(source, folder):
    (folder / "photos/all").mkdir(parents=True)
    grain = np.random.default_rng(0).integers(-8, 9, (3000, 4000, 1), np.int16)
    items = readers.read_all(source).items
    for number, item in enumerate(items[:: len(items) // PHOTOS][:PHOTOS]):
        pixels = (np.asarray(open_image(item).resize((4000, 3000))) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"photos/all/{number:03}.jpg", quality=90)
    print(f"{np.mean([each.stat().st_size for each in folder.glob('photos/all/*')]) / 1e6:.1f} MB a photo")
    embedder = warm(224)
    seconds, ours = timed(lambda: embedder.inputs(readers.read_all(str(folder / "photos"))))
    heading("Way", "Images a second", "Least cosine to osal's")
    row("osal", f"{PHOTOS / seconds:.1f}", "")
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    plain = datasets.ImageFolder(folder / "photos", transforms.Compose([resize, transforms.ToTensor()]))

    def through_loader(workers):
        loader = DataLoader(plain, embedder.at_once, num_workers=workers)
        return torch.cat([embedder.from_pixels(pixels) for pixels, _ in loader])

    for workers in (0, 2):
        seconds, theirs = timed(through_loader, workers)
        least = torch.cosine_similarity(ours, theirs).min()
        row(f"DataLoader, {workers} workers", f"{PHOTOS / seconds:.1f}", f"{least:.4f}")
    row("the bare model", f"{PHOTOS / bare(embedder, PHOTOS):.1f}", "")


def small(source, folder):
    samples = readers.read(source).test
    embedder = warm(112, 32)
    before = bare(embedder, THUMBNAILS)
    seconds, _ = timed(embedder.inputs, samples[:: len(samples) // THUMBNAILS])
    after = bare(embedder, THUMBNAILS)
    heading("osal, images a second", "The bare model, before", "and after")
    row(*(f"{THUMBNAILS / each:.1f}" for each in (seconds, before, after)))


def runtimes(source, folder):
    import onnx
    import onnxruntime
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    samples = readers.read(source).test
    embedder = warm(112, 32)
    samples = samples[np.random.default_rng(0).permutation(len(samples))[:TESTED]]
    batches = ((embedder.pixels(samples) / 255 - embedder.mean) / embedder.std).contiguous().split(30)
    export = timed(torch.onnx.export, embedder.network, (batches[0],), folder / "full.onnx", verbose=False)[0]
    graph = onnx.load(folder / "full.onnx")
    graph.graph.ClearField("value_info")
    quantize_dynamic(graph, folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)

    def with_onnx(name):
        session = onnxruntime.InferenceSession(folder / name)
        return lambda batch: session.run(None, {session.get_inputs()[0].name: batch.numpy()})[0]

    compiled = openvino.compile_model(folder / "full.onnx", "CPU")
    ways = {
        "torch": lambda batch: embedder.network(batch).numpy(),
        "ONNX Runtime": with_onnx("full.onnx"),
        "ONNX Runtime, int8": with_onnx("int8.onnx"),
        "OpenVINO": lambda batch: compiled(batch.numpy())[0],
    }
    print(f"The export takes {export:.0f} s")
    heading("Runtime", "Images a second", "Accuracy from 500 labels")
    for name, way in ways.items():
        seconds, parts = timed(list, map(way, batches))
        features = np.concatenate(parts)
        features = normalize(features - features.mean(0))
        fitted = LogisticRegression(C=3).fit(features[:500], samples.labels[:500])
        row(name, f"{TESTED / seconds:.1f}", percent(fitted.score(features[500:], samples.labels[500:])))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, torch.no_grad():
        os.environ["OSAL_CACHE"] = scratch
        {"photos": photos, "small": small, "runtimes": runtimes}[sys.argv[1]](sys.argv[2], Path(scratch))
