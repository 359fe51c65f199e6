"""Users' own strategies, learners and detectors, in every form and every command."""

import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, read_csv

import osal
from osal import OsalError, registry
from osal.detectors import Direct
from osal.learners import Learner
from osal.simulation import plots
from osal.simulation.compare.comparing import CellObserver
from osal.simulation.report import page
from osal.strategies import Strategy

EXAMPLES = {
    "strategy": ("doubtful_knowns", "DoubtfulKnowns", {"shortlist": 2}),
    "learner": ("prototype_learner", "Prototypes", {"sharpness": 3.0}),
    "detector": ("nearest_label_detector", "NearestLabels", {"neighbours": 4}),
}
WITH_HELPER = """
from osal.strategies import Strategy

class Mine(Strategy):
    def select(self, view):
        from helper import offset

        return view.candidates[offset() :][: view.budget]
"""


class Counting(CellObserver):
    def planned(self, folder, total, missing):
        self.missing = missing


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(plots, "save", lambda figure, path: None)
    monkeypatch.setattr(page, "_data_uri", lambda figure: "")
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def options(embeddings):
    return {"data": embeddings, "known": 3, "budget": 10, "rounds": 1, "threads": 1}


def measured(rows):
    return [(row["accuracy"], row["auroc"], row["precision"]) for row in rows]


@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_form_of_a_method_gives_the_same_run_comparison_and_check(kind, options, tmp_path, monkeypatch):
    module, name, changed = EXAMPLES[kind]
    file = ROOT / f"strategies/{module}.py"
    shutil.copy(file, tmp_path / f"their_{kind}.py")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(
        f"[{registry.PACKAGES[kind]}]\ntheirs = their_{kind}:{name}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    cls = registry.lookup(kind, str(file))
    text = ":{}={}".format(*next(iter(changed.items())))

    if kind != "learner":
        options = options | {"learner": "plain"}  # a run and a comparison differ in their default

    def run(method):
        return measured(
            osal.run(out=tmp_path / f"run-{len(list(tmp_path.iterdir()))}", **options, **{kind: method}).rounds
        )

    expected = run(f"{file}{text}")
    assert run(cls) == run(file) != expected
    for number, method in enumerate([f"{file}:{name}{text}", f"theirs{text}", cls(**changed)]):
        assert run(method) == expected
        grid = {"strategies": [method]} if kind == "strategy" else {"strategies": "scout", kind: method}
        report = osal.compare(out=tmp_path / f"grid-{number}", seeds=1, limits=False, jobs=1, **options, **grid)
        assert measured(report.rounds) == expected
    for method in (f"{file}:{name}", "theirs", cls, cls(**changed)):
        assert set(osal.check(method).values()) == {None}


def test_local_classes_reach_other_processes_and_later_commands(options, tmp_path):
    class Last(Strategy):
        def select(self, view):
            return view.candidates[-view.budget :]

    class Length(Direct):
        def score(self, images):
            return images.logits.norm(dim=1)

    learner = ROOT / "strategies/prototype_learner.py"
    grid = {"strategies": [Last, (Last, learner), f"random+{learner}:Prototypes"], "seeds": 1, "limits": False}
    report = osal.compare(out=tmp_path / "grid", jobs=2, detector=Length, **grid, **options)
    labels = {"Last", "Last+prototype_learner.py", "random+prototype_learner.py:Prototypes"}
    assert (set(report.tables["ranking"]["strategy"]), report.failures) == (labels, {})
    result = osal.run(out=tmp_path / "run", strategy=Last, detector=Length, **options)
    assert osal.evaluate(result.folder, detectors=[Length, "msp"]).metrics[0] == result.test.metrics[0]
    assert len(osal.resume(result.folder, rounds=2).rounds) == 3


def test_a_cell_runs_anew_when_a_module_beside_its_strategy_changes(options, tmp_path):
    for folder, skip in (("a", 0), ("b", 5)):
        (tmp_path / folder / "parts").mkdir(parents=True)
        (tmp_path / folder / f"{folder}.py").write_text(WITH_HELPER)
        (tmp_path / folder / "helper.py").write_text("from parts.numbers import offset")
        (tmp_path / folder / "parts/numbers.py").write_text(f"def offset():\n    return {skip}")
    observer = Counting()

    def compare():
        strategies = f"{tmp_path}/a/a.py,{tmp_path}/b/b.py"
        report = osal.compare(
            out=tmp_path / "out", strategies=strategies, observer=observer, seeds=1, limits=False, jobs=1, **options
        )
        return observer.missing, [
            measured(each for each in report.rounds if each["strategy"] == name) for name in ("a.py", "b.py")
        ]

    missing, (first, second) = compare()
    assert (missing, compare()[0]) == (2, 0)
    assert first != second
    (tmp_path / "a/parts/numbers.py").write_text("def offset():\n    return 5")
    assert compare() == (1, [second, second])


def test_the_seed_reaches_the_global_generators_that_users_code_draws_from(options, tmp_path):
    class Careless(Strategy):
        def select(self, view):
            order = np.random.permutation(view.candidates)  # noqa: NPY002
            return order[torch.randperm(len(order))[: view.budget]]

    class Noisy(Learner):
        def train(self, model, task):
            torch.nn.init.normal_(model.linear_classifier.weight)

    def outcome(name):
        result = osal.run(out=tmp_path / name, strategy=Careless, learner=Noisy, **options)
        return read_csv(result.folder / "queries.csv"), measured(result.rounds)

    first = outcome("first")
    torch.manual_seed(5)
    assert outcome("second") == first


def test_check_finds_the_flaws_of_learners_and_detectors():
    class Unseeded(Learner):
        def train(self, model, task):
            model.linear_classifier.bias.data += float(np.random.default_rng().random())

    class Grown(Learner):
        def train(self, model, task):
            model.heads["late"] = torch.nn.Linear(2, 2)

    class Summed(Direct):
        def score(self, images):
            return images.logits.sum(0)

    assert "other scores" in osal.check(Unseeded)["the usual case"]
    assert "whole shape in `build`" in osal.check(Grown)["the usual case"]
    assert "one score for each of 120 images" in osal.check(Summed)["the usual case"]
    assert "a trainable encoder" not in osal.check(learner="selftrain", detector="knownmass")
    with pytest.raises(OsalError, match="--learner proser"):
        osal.check(detector="proser")


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("", "defines 2 subclasses of osal.strategies.Strategy; name one, as in .*two.py:Other"),
        (":Min", "did you mean 'Mine'"),
        (":Plain", "Plain is no strategy"),
    ],
)
def test_a_file_of_several_methods_is_never_guessed_from(ending, message, tmp_path):
    (tmp_path / "two.py").write_text(WITH_HELPER + "\nclass Other(Mine): pass\nclass Plain: pass")
    with pytest.raises(OsalError, match=message):
        registry.create("strategy", f"{tmp_path}/two.py{ending}")
