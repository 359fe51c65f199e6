"""The manual's links lead somewhere and its examples run, as do those of 0.2.0's manual."""

import importlib
import inspect
import itertools
import re
import shlex
from pathlib import Path

import griffe
import pytest
import typer
from conftest import QUICK
from helpers import ROOT
from projects import play, scene

import osal
from osal.cli.commands import app
from osal.config import layered
from osal.conventions import generator
from osal.models import pretrained
from osal.project.folder import ProjectFolder
from osal.simulation.plan import check_names

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EARLIER = ROOT / "tests/data/manual-0.2.0"
EARLIER_PAGES = sorted(EARLIER.glob("*.md"))
NEED_DATA_SETS = {"results.md", "detection.md"}  # their commands are only parsed
SMALL = {"rounds": 1, "pool_size": 1000, **QUICK, "training.min_steps": 2}


def examples(page):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def guides(pages):
    return [page for page in pages if page.name not in NEED_DATA_SETS and examples(page)]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def commands(script):
    """osal's arguments in each line of a shell script, with the script's own variables filled in."""
    values = {}
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"\$(\w+)", lambda found: values.get(found[1], found[1]), line)
        words = shlex.split(line.rpartition("&&")[2], comments=True)
        if len(words) == 1 and "=" in words[0]:
            values.update([words[0].split("=", 1)])
        elif words and Path(words[0]).name == "osal":
            yield words[1:]


@pytest.mark.parametrize("page", PAGES + EARLIER_PAGES, ids=name_of)
def test_links_and_commands_are_well_formed(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for name, *arguments in (each for kind, code in examples(page) if kind == "sh" for each in commands(code)):
        if name == "--version":
            continue
        given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
        for entry in (given.get("strategies") or given.get("strategy") or "random").split(","):
            if ".py" not in entry:
                check_names(layered(dict(zip(("strategy", "learner"), entry.split("+"), strict=False))))


@pytest.fixture
def home(tmp_path, tiny_timm, monkeypatch):
    """The files that the guides speak of, with a tiny encoder for DINOv2, short runs, and a person at the page."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OSAL_CACHE", "cache")
    rng, lists = generator(0), Path("data/imglist/benchmark_cifar10")
    lists.mkdir(parents=True)
    for label, name in enumerate(("cat", "dog", "hen")):
        Path("photos", name).mkdir(parents=True)
        for number in range(16):
            scene(label, rng).save(f"photos/{name}/{number}.png")
            with (lists / f"{('train', 'test')[number % 2]}_{('cifar10', 'tin')[label // 2]}.txt").open("a") as file:
                print(f"{name}/{number}.png {-1 if name == 'hen' else label}", file=file)
    for link in ("data/images", "new-images"):
        Path(link).symlink_to(tmp_path / "photos")
    scene(0, rng).save("photo.jpg")

    def label(project, **_):
        answers = itertools.cycle([*ProjectFolder(project).log().classes, "unknown"])
        play(Path(project), lambda _: next(answers), budget=20)

    create, compare, run, train = pretrained._create, osal.compare, osal.run, osal.train
    monkeypatch.setattr(pretrained, "_create", lambda _, size: create(str(tiny_timm), size))
    monkeypatch.setattr(osal, "label", label)
    monkeypatch.setattr(osal, "compare", lambda **options: compare(**options | SMALL | {"seeds": 1, "jobs": 1}))
    monkeypatch.setattr(osal, "run", lambda **options: run(**options | SMALL))
    monkeypatch.setattr(osal, "train", lambda **options: train(**options | SMALL))


def follow(page, osal_command):
    """Run a page's examples in order. One that starts with a file's name in a comment is saved as that file."""
    namespace = {"__name__": __name__}
    for kind, code in examples(page):
        file = re.match(r"# (\w+\.(py|yaml))\n", code)
        if file:
            Path(file[1]).write_text(code, encoding="utf-8")
        elif kind == "python":
            exec(code, namespace)
        elif kind == "sh":
            for arguments in commands(code):
                status, _, errors = osal_command(*arguments)
                assert status == 0, (arguments, errors)
    return namespace


@pytest.mark.parametrize("page", guides(PAGES), ids=name_of)
def test_a_page_runs_as_written(page, home, osal_command):
    if page.name in ("labeling.md", "importing.md"):  # they go on from the first guide
        osal.init("album", "photos", ["cat", "dog"])
        osal.label("album")
    namespace = follow(page, osal_command)
    if page.name == "start-library.md":
        assert osal.load("digits.safetensors").score(namespace["test"], namespace["test_truth"]) > 0.9


@pytest.mark.parametrize("page", guides(EARLIER_PAGES), ids=name_of)
def test_the_programs_of_the_earlier_manual_still_work(page, home, osal_command):
    (strategy,) = (code for kind, code in examples(EARLIER / "compare.md") if kind == "python")
    Path("mine.py").write_text(strategy, encoding="utf-8")
    follow(page, osal_command)


@pytest.mark.parametrize("module", ["osal", "osal.strategies", "osal.learners", "osal.detectors"])
def test_the_api_reference_lists_every_public_name(module):
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert {f"{module}.{name}" for name in importlib.import_module(module).__all__} <= set(listed)


def test_the_api_reference_spells_out_the_keywords():
    extensions = griffe.load_extensions(str(ROOT / "docs/docstrings.py"))
    package = griffe.load("osal", search_paths=[ROOT], extensions=extensions, docstring_parser="google")
    for name in ("run", "train", "compare", "init"):
        sections = {section.kind.value: section.value for section in package[name].docstring.parsed}
        described = [parameter.name for parameter in sections["parameters"]]
        assert described == list(inspect.signature(getattr(osal, name)).parameters)
        assert "examples" in sections
