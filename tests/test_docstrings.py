"""Every example in a docstring runs, and gives what it shows."""

import ast
import doctest
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from projects import scene, write_rows

import osal
from osal.models import pretrained

ANSWERS = ["unknown", "church", "golf"]


def docstrings():
    """Those with examples. A class's are joined, as its methods' examples go on from its own."""
    for path in sorted(ROOT.glob("osal/**/*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        tree = ast.parse(path.read_text(encoding="utf-8"))
        texts = {"module": ast.get_docstring(tree) or ""}
        for definition in filter(is_definition, tree.body):
            parts = filter(is_definition, ast.walk(definition))
            texts[definition.name] = "\n\n".join(ast.get_docstring(part) or "" for part in parts)
        for name, text in texts.items():
            if ">>>" in text:
                yield pytest.param(module, text, id=f"{path.stem}.{name}")


def is_definition(node):
    return isinstance(node, ast.ClassDef | ast.FunctionDef)


@pytest.fixture(scope="module")
def files(tmp_path_factory, embeddings, tiny_timm):
    """What the examples speak of, with a tiny encoder for DINOv2."""
    home = tmp_path_factory.mktemp("examples")
    create = pretrained._create
    rng = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("OSAL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(pretrained, "_create", lambda _, size: create(str(tiny_timm), size))
        shutil.copy(embeddings, "pool.npz")
        osal.run(data="pool.npz", rounds=1, budget=20, out="runs/first")

        Path("photos").mkdir()
        for number in range(1, 91):
            scene(number % 3, rng).save(f"photos/IMG_{number}.jpg")
        osal.init("album", "photos", ["church", "golf"], image_size=32)
        batch = [{"id": f"IMG_{number}.jpg", "label": ANSWERS[number % 3]} for number in range(10, 34)]
        osal.import_answers("album", write_rows(Path("batch.csv"), batch))
        write_rows(Path("german.csv"), [{"id": name, "label": "Kirche"} for name in ("IMG_4.jpg", "IMG_7.jpg")])
        yield home


@pytest.mark.parametrize(("module", "text"), list(docstrings()))
def test_an_example_gives_what_it_shows(module, text, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    names = vars(importlib.import_module(module)) | {"osal": osal}
    examples = doctest.DocTestParser().get_doctest(text, names, module, None, None)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert not result.failed, "".join(report)
