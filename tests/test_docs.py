"""The manual's links lead somewhere, its guides run as written, and its other commands are well formed."""

import itertools
import re
import shlex
from pathlib import Path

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

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
GUIDES = "README.md", "docs/runs.md", "docs/data.md", "docs/compare.md", "docs/labeling.md", "docs/evaluation.md"
SMALL = {"rounds": 1, "pool_size": 1000, **QUICK, "training.min_steps": 2}


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_well_formed(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for name, *arguments in (each for kind, code in examples(page) if kind == "sh" for each in commands(code)):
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
    Path("mine.py").write_text(next(code for kind, code in examples(ROOT / "docs/compare.md") if kind == "python"))

    def label(project, **_):
        answers = itertools.cycle([*ProjectFolder(project).log().classes, "unknown"])
        play(Path(project), lambda _: next(answers), budget=20)

    create, compare, run, train = pretrained._create, osal.compare, osal.run, osal.train
    monkeypatch.setattr(pretrained, "_create", lambda _, size: create(str(tiny_timm), size))
    monkeypatch.setattr(osal, "label", label)
    monkeypatch.setattr(osal, "compare", lambda **options: compare(**options | SMALL | {"seeds": 1, "jobs": 1}))
    monkeypatch.setattr(osal, "run", lambda **options: run(**options | SMALL))
    monkeypatch.setattr(osal, "train", lambda **options: train(**options | SMALL))


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_runs_as_written(page, home, osal_command):
    assert examples(ROOT / page)
    for kind, code in examples(ROOT / page):
        if kind == "python":
            exec(code, {"__name__": __name__})
        for arguments in commands(code) if kind == "sh" else ():
            status, _, errors = osal_command(*arguments)
            assert status == 0, (arguments, errors)
