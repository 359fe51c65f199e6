"""Every setting, and every option of every method, changes a result."""

import typing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from conftest import QUICK
from helpers import make_task, make_view, problem, reveal

import osal
from osal import registry
from osal.config import Settings
from osal.core.recipe import Recipe
from osal.models.activations import Activations

NETWORK = {"data": "photos", "encoder": "convnet", "rounds": 0, "training.min_steps": 4, "holdout": 0}
TUNED = NETWORK | {"encoder": "timm", "image_size": 16, "finetune": True}
NECK = {"neck": 8, "rounds": 0}
# Another value for each, and the settings under which it applies.
NEAT = {"data": "photos", "encoder": "timm", "image_size": 16, "strategy": "neat", "budget": 30}
CHANGES = {
    "strategy": ("margin", {}),
    "budget": (30, {}),
    "rounds": (2, {}),
    "initial": (3, {}),
    "data": ("smaller", {}),
    "unlabeled": ("embeddings", {}),
    "known": (4, {}),
    "known_classes": ("ant,fox", {"known": None}),
    "unknown_share": (0.1, {}),
    "pool_size": (300, {}),
    "encoder": ("resnet18-cifar:width=2", NETWORK),
    "finetune": (True, TUNED | {"finetune": False}),
    "training.encoder_rate": (1, TUNED),
    "threshold": ("f1", {"budget": 30}),
    "precision": (0.99, {"budget": 30}),
    "aux_encoder": ("timm", NEAT),
    "aux_image_size": (16, NEAT | {"aux_encoder": "timm"}),
    "image_size": (12, NETWORK),
    "source_size": (8, NETWORK | {"image_size": 16}),
    "neck": (8, {}),
    "learner": ("plain", {}),
    "training.epochs": (40, NECK),
    "training.min_steps": (31, NECK),
    "training.batch_size": (8, NECK),
    "training.optimizer": ("sgd", NECK),
    "training.nesterov": (False, NECK | {"training.optimizer": "sgd"}),
    "training.balanced": (False, {"budget": 30}),
    "training.moving_average": (0.9, NECK),
    "training.lr": (0.1, NECK),
    "training.weight_decay": (0.5, NECK),
    "training.schedule": ("steps", NECK),
    "training.halve_every": (0.1, NECK | {"training.schedule": "halving"}),
    "training.shift": (0.3, NETWORK),
    "training.flip": (True, NETWORK),
    "training.dropout": (0.5, NECK),
    "detector": ("msp", {}),
    "accept": (0.5, {}),
    "holdout": (0.5, {"initial": "all", "rounds": 0, "known": 6}),
    "benchmark": ("map", NETWORK),
    "eval": ("validation", {}),
    "seed": (1, {}),
}
MACHINE = {"device", "threads"}
# Tested on copies, 16-bit files, rare knowns and near-duplicates, beside the code that needs those.
SPECIAL_DATA = {"separate_copies", "bit_depth", "spot_checks", "defer_duplicates"}


@pytest.fixture(scope="module")
def outcome(embeddings, photos, tiny_timm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("effects")
    (folder / "map.yaml").write_text(f"known: {photos}/test\nsets: {{other: {photos}/train}}")
    np.savez(folder / "smaller.npz", train_embeddings=problem()[0], train_labels=problem()[1])
    places = {"embeddings": embeddings, "photos": photos, "timm": tiny_timm}
    places |= {"map": folder / "map.yaml", "smaller": folder / "smaller.npz"}

    @cache
    def outcome(**options):
        options = {
            "data": "embeddings",
            "strategy": "entropy",
            "known": 3,
            "rounds": 1,
            "budget": 5,
            **QUICK,
            **options,
        }
        result = osal.run(out=tmp_path_factory.mktemp("run"), **{k: places.get(v, v) for k, v in options.items()})
        tested = [*result.test.metrics, *(result.benchmark.metrics if result.benchmark else ())]
        return [(row["auroc"], row["accuracy"], row["ece"], row["known_accepted"]) for row in tested]

    with pytest.MonkeyPatch.context() as patched:
        for name in ("curves", "histograms", "roc_curves", "reliability"):
            patched.setattr(f"osal.simulation.plots.draw_{name}", lambda *_: None)
        patched.setattr("osal.simulation.plots.save", lambda *_: None)
        yield outcome


@pytest.mark.parametrize("name", [name for name in Settings._setting_names("") if name not in MACHINE | SPECIAL_DATA])
def test_a_setting_changes_the_measurements(name, outcome):
    value, context = CHANGES[name]
    assert outcome(**context) != outcome(**context | {name: value})


def test_the_machine_s_settings_reach_torch(embeddings, tmp_path, monkeypatch):
    counts = []
    monkeypatch.setattr(
        "osal.core.batches.choose", lambda _, view: counts.append(torch.get_num_threads()) or view.at_random()
    )
    osal.run(data=embeddings, rounds=1, threads=3, out=tmp_path)
    assert counts == [3]
    assert Recipe.of(Settings(encoder="embeddings", detector="msp", device="cpu:0")).device == torch.device("cpu", 0)


def other_values(field):
    if choices := [each for each in typing.get_args(field.annotation) if isinstance(each, str)]:
        return choices
    if isinstance(field.default, bool):
        return [not field.default]
    return [1, 3, 0, 0.5, 0.05, 0.99, 30, 200, -30]


def result(kind, method):
    inputs, truth = problem(noise=1.3)
    labels = reveal(truth, 8, 25)
    if kind == "strategy":
        first = make_view(inputs, reveal(truth, 8), 12, min_steps=12)
        batch = method.propose(first)
        labels[batch] = truth[batch]
        second = replace(
            make_view(inputs, labels, 12, min_steps=12, lr=0.02), round=2, state=first.state, last_batch=batch
        )
        return [*batch, *method.propose(second)]
    needs = method.requirements()
    learners = {registry.Need.DIVISOR: "godin", registry.Need.DUMMIES: "proser", registry.Need.ONE_VS_ALL: "ova"}
    name = next((name for need, name in learners.items() if need in needs), "plain")
    task = make_task(
        inputs,
        labels,
        neck=16 * (registry.Need.HIDDEN_LAYER in needs or name != "plain"),
        min_steps=12,
        lr=0.1,
        querying=False,
    )
    model = (method if kind == "learner" else registry.create("learner", name)).fit(task)
    outputs = model.outputs(task.inputs)
    if kind == "learner":
        return outputs.logits.tolist()
    known = Activations(model, outputs.features[task.known], labels[task.known])
    return method.fit(known)(Activations(model, outputs.features)).tolist()


# Options that apply only beside another. A step on the pixels has its tests in test_detectors.py.
CONTEXTS = {
    "odin": {"step": 0},
    "detector godin": {"step": 0},
    "udg": {"purity": 0.2, "clusters": 40},
}
OPTIONS = [
    (kind, name, option)
    for kind in ("strategy", "learner", "detector")
    for name in registry.METHODS[kind]
    for option in registry.lookup(kind, name).model_fields
    if option not in ("step", "method") and (option != "filter" or name in ("pal", "random", "udg"))
]


@pytest.mark.parametrize(("kind", "name", "option"), OPTIONS)
def test_an_option_changes_its_method_s_result(kind, name, option):
    cls = registry.lookup(kind, name)
    context = CONTEXTS.get(name) or CONTEXTS.get(f"{kind} {name}", {})
    usual = result(kind, cls.parse(context))
    for value in other_values(cls.model_fields[option]):
        try:
            method = cls.parse(context | {option: value})
        except osal.OsalError:
            continue
        if result(kind, method) != usual:
            return
    pytest.fail("no value made a difference")
