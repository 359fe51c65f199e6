import runpy

import pytest
from helpers import ROOT

import osal
from osal import OsalError
from osal.config import Choice, Settings, load_settings, named_configs
from osal.models.encoder import find_encoder
from osal.simulation.compare.grid import load_grid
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


@pytest.mark.parametrize("name", named_configs())
def test_shipped_configs_keep_the_published_splits_and_training(name):
    settings = load_settings(name, {})
    assert not settings.separate_copies
    assert not settings.training.balanced
    assert settings.training.nesterov == name.startswith(("pal", "udg"))


def methods_compared(config, **overrides):
    _, entrants = load_grid(config, overrides)
    return [(str(each.strategy), str(each.learner)) for each in entrants]


@pytest.mark.parametrize("name", [name for name in named_configs() if not name.startswith("udg")])
def test_under_a_paper_s_config_each_strategy_has_its_own_learner_and_constants(name):
    methods = methods_compared(name, strategies="e2oal,eaoa,pal-paper,random")
    assert methods[:3] == [
        ("e2oal", "e2oal"),
        ("eaoa:known_margin=-25:unknown_margin=-7", "plain"),
        ("pal-paper:meta_every=1:meta_lr=6e-5:look_ahead_lr=0.01", "ova"),
    ]
    assert [learner for _, learner in methods[3:]] == ["plain"] * 3  # random, and the two limits


def test_what_a_user_asks_for_overrides_a_paper_s_config():
    methods = methods_compared("e2oal-cifar100", strategies="e2oal+plain,eaoa:known_margin=-9", limits=False)
    assert methods == [("e2oal", "plain"), ("eaoa:known_margin=-9:unknown_margin=-7", "plain")]
    assert methods_compared("e2oal-cifar100", learner="oe", limits=False) == [("e2oal", "oe"), ("random", "oe")]


def test_a_run_under_a_paper_s_config_gives_another_strategy_its_own_learner(embeddings, tmp_path):
    small = {"data": embeddings, "encoder": "embeddings", "known": 2, "initial": 2, "rounds": 0, "neck": 0}
    result = osal.run("pal-cifar10", strategy="eaoa", out=tmp_path / "run", **small)
    assert str(result.settings.strategy).startswith("eaoa:known_margin=")
    assert result.settings.learner.name != "ova"


def test_the_learner_in_a_user_s_config_is_every_strategy_s(config):
    file = config("strategy: eaoa\nlearner: selftrain\nlimits: false")
    assert methods_compared(file) == [("eaoa", "selftrain"), ("random", "selftrain")]


def test_the_manual_names_every_setting_and_method():
    settings = (ROOT / "docs/settings.md").read_text()
    assert not [name for name in Settings._setting_names("") if f"`{name}`" not in settings]
    assert (ROOT / "docs/methods.md").read_text(encoding="utf-8") == runpy.run_path(ROOT / "docs/methods.py")["page"]()
