import os
import queue
import shutil
import sys
import threading

import numpy as np
import pytest
import torch
import uvicorn
from hypothesis import settings
from PIL import Image

import osal
from osal.cli import main

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the tests' tensors are tiny

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]
QUICK = {"training.epochs": 2, "training.min_steps": 30, "training.batch_size": 32}


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["OSAL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def blobs(per_class, seed, noise=1.0):
    """Embeddings of six classes, sorted by class."""
    centres = np.random.default_rng(0).normal(size=(len(CLASSES), 16))
    labels = np.repeat(np.arange(len(CLASSES)), per_class)
    return (centres[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), 16))).astype("f4"), labels


def picture(label, rng, size=16):
    """A noisy image in the class's own colour."""
    colour = 50 + 150 * np.array([(label + 1) >> bit & 1 for bit in range(3)])
    return (colour + rng.normal(0, 25, (size, size, 3))).clip(0, 255).astype(np.uint8)


def write_images(folder, per_class, seed, classes=CLASSES):
    rng = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True)
        for index in range(per_class):
            Image.fromarray(picture(CLASSES.index(name), rng)).save(folder / name / f"{index}.png")


@pytest.fixture(scope="session")
def embeddings(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "blobs.npz"
    (train, train_labels), (test, test_labels) = blobs(120, 1, 0.8), blobs(60, 2, 0.8)
    arrays = {"train_embeddings": train, "train_labels": train_labels, "test_embeddings": test}
    np.savez(path, **arrays, test_labels=test_labels, classes=CLASSES)
    return path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    write_images(root / "train", 24, seed=1)
    write_images(root / "test", 8, seed=2)
    return root


@pytest.fixture(scope="session")
def tiny_timm(tmp_path_factory):
    """A timm model with random weights, saved to a folder as the hub would hold it."""
    import timm
    from timm.models._hub import save_for_hf

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return folder


@pytest.fixture
def osal_command(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, and returns its status, output and errors."""

    def call(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["osal", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return (exit.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def pristine_project(tmp_path_factory, tiny_timm):
    from projects import WANTED, write_scenes

    home = tmp_path_factory.mktemp("home")
    osal.init(home / "project", write_scenes(home / "photos"), WANTED, encoder=tiny_timm, image_size=32)
    return home


@pytest.fixture
def project(pristine_project, tmp_path):
    """A project of 120 images, which lie in `photos` beside it."""
    return shutil.copytree(pristine_project, tmp_path / "home") / "project"


@pytest.fixture
def address(project, monkeypatch):
    """Of the project's page, served from a thread."""
    servers, addresses, make = [], queue.Queue(), uvicorn.Server
    monkeypatch.setattr(uvicorn, "Server", lambda config: servers.append(make(config)) or servers[0])
    thread = threading.Thread(target=osal.label, args=[project], kwargs={"budget": 18, "started": addresses.put})
    thread.start()
    yield addresses.get(timeout=60)
    servers[0].should_exit = True
    thread.join()
