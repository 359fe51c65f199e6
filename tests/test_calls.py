"""What every public name has in common."""

import inspect
import pydoc
import re
import typing

import numpy as np
import pandas as pd
import pytest
import torch
from projects import shown_in, stored, write_answers

import osal
from osal import OsalError
from osal.config import Settings
from osal.simulation.keywords import RunKeywords

CALLS = {name: getattr(osal, name) for name in osal.__all__ if name != "OsalError"}
METHODS = {
    f"{name}.{method}": function
    for name, cls in CALLS.items()
    for method, function in vars(cls).items()
    if inspect.isclass(cls) and inspect.isfunction(function) and not method.startswith(("_", "set_"))
}


def test_help_lists_every_name_and_the_version(osal_command):
    text = pydoc.render_doc(osal, renderer=pydoc.plaintext)
    assert all(re.search(rf"^    (class )?{name}\(", text, re.MULTILINE) for name in osal.__all__)
    assert "known_classes: str |" in text
    assert osal_command("--version")[:2] == (0, f"osal {osal.__version__}\n")


@pytest.mark.parametrize("name", CALLS | METHODS)
def test_each_argument_is_typed_and_explained(name):
    function = (CALLS | METHODS)[name]
    docstring = inspect.getdoc(function)
    assert "Example:" in docstring
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            assert parameter.kind is not parameter.VAR_KEYWORD
            assert parameter.annotation is not parameter.empty
            assert re.search(rf"^    \*?{parameter.name}: ", docstring, re.MULTILINE), parameter.name


def test_each_setting_is_a_keyword():
    assert typing.get_type_hints(RunKeywords).keys() == Settings.model_fields.keys()


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if not inspect.isclass(call)])
def test_a_wrong_type_is_an_osal_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(CALLS[name]).parameters
    required = {key: "a.csv" for key, each in parameters.items() if each.default is each.empty and key != "folders"}
    for wrong in parameters.keys() - {"folders"}:
        with pytest.raises(OsalError):
            CALLS[name](**required | {wrong: object()})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("classes", [[0, 2], np.array([0.0, 2.0]), torch.tensor([0, 2])])
def test_known_classes_may_be_numbers_and_a_device_may_be_torch_s(classes, tmp_path):
    labels = np.arange(120) % 3
    points = np.random.default_rng(0).normal(size=(120, 8)) + 4 * np.eye(8)[labels]
    device = torch.device("cpu")
    osal.run(data=(points, labels), known_classes=classes, device=device, rounds=0, out=tmp_path / "run")
    assert list(map(str, osal.load(tmp_path / "run", device=device).predict(points[[0, 2]]))) == ["0", "2"]
    assert osal.OpenSetClassifier(device=device).fit(points, labels).score(points, labels) > 0.8


@pytest.mark.parametrize("strategy", [3, len])
def test_what_is_no_method_is_refused_in_plain_words(strategy):
    with pytest.raises(OsalError, match=r"^strategy = .*: expected a name, a class or an instance$"):
        osal.ActiveLearner(np.eye(4), ["ant"], strategy=strategy)


def test_teaching_advises_no_flag_of_the_command_line(project):
    opened = osal.Project(project)
    name = opened.query(1)["id"][0]
    opened.teach({name: "ant"})
    for answers, advice in (
        ({name: "bee"}, "overwrite=True"),
        ({name: "wasp"}, "give a class of the project"),
        (pd.DataFrame({"id": [name], "label": "ant", "source": "sure"}), "checked=True"),
        (pd.DataFrame({"shot": [name], "label": "ant"}), "column to `id`"),
        (pd.DataFrame({"id": [name], "verdict": "ant"}), "column to `label`"),
    ):
        with pytest.raises(OsalError, match=advice) as refusal:
            opened.teach(answers)
        assert "--" not in str(refusal.value)


def test_a_project_takes_and_gives_tables(project):
    opened = osal.Project(project)
    batch = opened.query(30)
    batch.loc[5:, "label"] = batch["id"].map(shown_in)
    assert (opened.teach(batch).new, opened.status().out) == (25, 5)
    first, second, third, *_ = batch["id"]
    opened.teach({first: "skip", project.parent / "photos" / second: "Ant"})
    opened.teach(pd.Series({third.rpartition("/")[2]: "bee"}))
    assert dict(opened.answers.to_numpy()[-3:]) == {first: "skip", second: "ant", third: "bee"}
    for answers, message in (
        ({second: "bee"}, "was answered 'ant'"),
        ([second], "expected a dict"),
        ({"x": "ant"}, "'x'"),
    ):
        with pytest.raises(OsalError, match=message):
            opened.teach(answers)
    assert opened.teach({second: "bee"}, overwrite=True).new == 1


def test_of_a_table_of_predictions_only_the_changes_are_taught(project):
    opened = osal.Project(project)
    batch = opened.query(30)
    opened.teach(batch.assign(label=batch["id"].map(shown_in)).set_index("id"))
    table = opened.predict()
    changed = table.index[(table["source"] != "person") & (table["label"] != "cat")][:2]
    table.loc[changed, "label"] = "cat"
    assert opened.teach(table).new == 2
    assert len(stored(project)) == 32


def test_a_project_s_model_takes_paths_and_gives_the_project_s_labels(project):
    names = sorted(path.relative_to(project.parent / "photos").as_posix() for path in project.parent.glob("photos/*/*"))
    osal.import_answers(project, write_answers(project / "a.csv", [(name, shown_in(name)) for name in names[::3]]))
    table = osal.Project(project).predict().query("source != 'person'")
    model = osal.load(project)
    paths = [project.parent / "photos" / name for name in table["id"]]
    columns = np.searchsorted(model.classes_, table["label"])
    assert model.predict(paths).tolist() == table["label"].tolist()
    np.testing.assert_allclose(model.predict_proba(paths)[np.arange(len(paths)), columns], table["confidence"], 1e-4)
    model.save(project / "model")
    assert osal.predict(project / "model", paths).table["label"].tolist() == table["label"].tolist()
