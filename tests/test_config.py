import runpy

import pytest
from helpers import ROOT

from osal import OsalError
from osal.config import Choice, Settings, load_settings, named_configs
from osal.models.encoder import find_encoder
from osal.simulation.plan import check_names


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "config.yaml"

    return write


def test_flags_override_the_file_which_overrides_the_defaults(config):
    file = config("budget: 7\nrounds: 2\nknown: 3\ntraining: {lr: 1e-3, epochs: 4}\n")
    settings = load_settings(file, {"rounds": 9, "training.epochs": "8", "known_classes": "a, b"})
    assert (settings.budget, settings.rounds, settings.initial) == (7, 9, 5)
    assert (settings.training.lr, settings.training.epochs) == (1e-3, 8)
    assert (settings.known, settings.known_classes) == (None, ["a", "b"])


def test_options_stay_with_their_method(config):
    file = config("strategy: {name: pal, meta: false}")
    assert str(load_settings(file, {"strategy.weight": 1, "strategy": "pal"}).strategy) == "pal:meta=false:weight=1"
    assert str(load_settings(file, {"strategy": "random"}).strategy) == "random"


def test_a_windows_path_is_not_an_option():
    choice = Choice.model_validate(r"C:\mine.py:alpha=0.3")
    assert (choice.name, choice.options) == (r"C:\mine.py", {"alpha": "0.3"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_class_names_stay_as_written(encoding, config):
    file = config("known_classes: [no, 007, 1e3, café]\r\nencoder:\r\n", encoding)
    assert load_settings(file, {}) == Settings(known_classes=["no", "007", "1e3", "café"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: not valid YAML: 'seed' is given twice"),
        ("seed: 1\n\tbudget: 2", "line 2: not valid YAML"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "too many values"),
        ("- seed", "must hold `key: value` lines"),
        ("buget: 3", "did you mean 'budget'"),
        ("training: 3", "expected a mapping"),
    ],
)
def test_a_bad_file_is_refused(text, message, config):
    with pytest.raises(OsalError, match=message):
        load_settings(config(text), {})


def test_a_misspelt_config_gets_the_nearest_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OsalError, match="did you mean 'pal-cifar10'"):
        load_settings("configs/pal-cifar10.yaml", {})


@pytest.mark.parametrize("name", named_configs())
def test_shipped_configs_name_real_methods(name):
    settings = load_settings(name, {})
    check_names(settings)
    assert find_encoder(settings.encoder).backbone(3).width >= 128


def test_the_manual_names_every_setting_and_method():
    settings = (ROOT / "docs/settings.md").read_text()
    assert not [name for name in Settings._setting_names("") if f"`{name}`" not in settings]
    assert (ROOT / "docs/methods.md").read_text(encoding="utf-8") == runpy.run_path(ROOT / "docs/methods.py")["page"]()
