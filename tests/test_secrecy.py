"""No strategy sees a hidden label."""

import gc
import types
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pytest
import torch
from conftest import QUICK
from helpers import read_csv

import osal
from osal import registry
from osal.config import Settings
from osal.conventions import UNLABELLED
from osal.core.fitting import Fit
from osal.core.pool import Pool
from osal.core.recipe import Recipe
from osal.data.samples import Samples
from osal.data.split import Split, make_split
from osal.simulation import plots
from osal.simulation import running as simulation
from osal.simulation.plan import Plan
from osal.storage.store import Store
from osal.strategies.random import Random


@pytest.mark.parametrize(
    "methods", [*({"strategy": name} for name in registry.METHODS["strategy"]), {"learner": "udg"}], ids=str
)
def test_labels_of_images_never_queried_change_no_query(methods, embeddings, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "save", lambda figure, path: None)  # drawing is most of a small run's time
    options = {"data": embeddings, "known": 3, "budget": 20, "rounds": 3, "threads": 1, **methods, **QUICK}
    honest = osal.run(out=tmp_path / "honest", **options)
    asked = [row["id"] for name in ("initial", "queries") for row in read_csv(honest.folder / f"{name}.csv")]

    def scrambled(settings):
        split = make_split(settings)
        noise = np.random.default_rng(0).integers(-1, 3, len(split.pool))
        labels = np.where(np.isin(split.pool.ids, asked), split.pool.labels, noise)
        assert (labels != split.pool.labels).mean() > 0.5
        test = split.test.labelled(split.test.labels[::-1])
        return replace(split, pool=split.pool.labelled(labels), test=test)

    monkeypatch.setattr(simulation, "make_split", scrambled)
    other = osal.run(out=tmp_path / "scrambled", **options)
    assert read_csv(other.folder / "queries.csv") == read_csv(honest.folder / "queries.csv")


def reachable(root):
    """Every object that attributes, containers, closures and array bases lead to."""
    found, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if id(item) in found or isinstance(item, type | types.ModuleType):
            continue
        found[id(item)] = item
        if isinstance(item, types.FunctionType):
            waiting += [cell.cell_contents for cell in item.__closure__ or ()]
        elif isinstance(item, np.ndarray):
            waiting += [item.base, *(item.flat if item.dtype == object else ())]
        else:
            waiting += [*gc.get_referents(item), getattr(item, "_base", None)]
    return list(found.values())


@pytest.mark.parametrize("source", ["photos", "embeddings"])
def test_a_strategy_can_reach_no_path_and_no_source_row(source, request, tmp_path, monkeypatch):
    data, views = request.getfixturevalue(source), []

    def spy(self, view):
        views.append(view)
        return view.candidates[: view.budget]

    monkeypatch.setattr(Random, "select", spy)
    encoder = {"encoder": "convnet"} if source == "photos" else {}
    result = osal.run(out=tmp_path / "run", data=data, strategy="random", rounds=2, budget=10, **encoder, **QUICK)
    view, pool = views[-1], make_split(result.settings).pool
    assert view.features.shape[0] == view.probabilities.shape[0] == len(pool)

    everything = reachable(view)
    assert not [
        item
        for item in everything
        if isinstance(item, PurePath | Samples | Split | Plan | Settings | Store | Fit | Pool | Recipe)
    ]
    texts = [item for item in everything if isinstance(item, str)]
    assert not [text for text in texts if ".png" in text or data.name in text]
    assert len(set(texts) & set(pool.ids)) < 20  # layers are named "0", "1", ...
    arrays = [np.asarray(item) for item in everything if isinstance(item, np.ndarray | torch.Tensor)]
    by_image = [array for array in arrays if array.shape == (len(pool),)]
    assert by_image
    allowed = [view.labels]
    if view.task.geometry:  # its regions follow from the inputs and the seed alone
        allowed.append(Pool(view.task.inputs, result.settings.seed).geometry.regions)
    assert all(any(np.array_equal(array, each) for each in allowed) for array in by_image)
    assert (view.labels != UNLABELLED).sum() == 5 * view.n_classes + 10
    # The source is sorted by class, and positions must not be.
    assert abs(np.corrcoef(np.arange(len(pool)), np.argsort(np.argsort(pool.ids)))[0, 1]) < 0.25
    for array in (view.labels, view.features, view.probabilities, view.candidates):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
