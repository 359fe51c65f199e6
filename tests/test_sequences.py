"""Random sequences of all that touches answers, against a plain model of the truth: none is lost, moved or invented."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from helpers import read_csv
from projects import WANTED, by_name, exchange_names, quick_project, scene, with_metadata, write_answers, write_rows

import osal
from osal import OsalError
from osal.project.folder import ProjectFolder

STEPS = 45


class World:
    """A picture is a number. The truth is each picture's last answer among the imports that were not taken back."""

    def __init__(self, home, seed):
        self.home = home
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.photos = home / "photos"
        self.photos.mkdir()
        self.pictures = {}  # by file name
        self.meanings = {}  # the pictures that each name has had
        for _ in range(14):
            self.draw(f"{next(self.numbers)}.png")
        self.project = quick_project(home / "project", self.photos)
        self.classes = list(WANTED)
        self.imports = {}  # by number, the answer for each picture
        self.shown = []  # for each output, the label that it shows for each name
        self.returns = []  # each brings one file or folder back

    @property
    def truth(self):
        return {picture: answer for answers in self.imports.values() for picture, answer in answers.items()}

    def check(self):
        truth = self.truth
        assert by_name(self.project) == {name: truth[each] for name, each in self.pictures.items() if each in truth}
        assert +Counter(ProjectFolder(self.project).log().counts()) == Counter(truth.values())
        for name, picture in self.pictures.items():
            self.meanings.setdefault(name, set()).add(picture)

    def draw(self, name):
        self.pictures[name] = number = next(self.numbers)
        scene(number % 6, np.random.default_rng(number)).save(self.photos / name)

    def new_path(self, suffix=".csv"):
        return self.home / f"{next(self.numbers)}{suffix}"

    def some_names(self, count):
        return self.random.sample(sorted(self.pictures), count)

    def any_answer(self, besides=()):
        return self.random.choice([each for each in (*self.classes, "unknown", "skip") if each not in besides])

    def expect(self, path, answers, *, overwrite, **options):
        """Import a file that states these answers, by picture."""
        truth = self.truth
        before = {pair for each in self.imports.values() for pair in each.items()}
        differing = {each: answer for each, answer in answers.items() if truth.get(each, answer) != answer}
        old = {each for each, answer in differing.items() if (each, answer) in before or answer == "skip"}
        if not overwrite and any(truth[each] != "skip" for each in differing.keys() - old):
            with pytest.raises(OsalError, match="--overwrite"):
                osal.import_answers(self.project, path, **options)
            return
        taken = {each: answer for each, answer in answers.items() if overwrite or each not in old}
        done = osal.import_answers(self.project, path, overwrite=overwrite, **options)
        known = sum(truth.get(each) == answer for each, answer in taken.items())
        assert (done.new, done.unchanged, done.overruled) == (len(taken) - known, known, len(answers) - len(taken))
        if done.number:
            self.imports[done.number] = taken

    def import_by_name(self):
        answers = {name: self.any_answer() for name in self.some_names(3)}
        path = write_answers(self.new_path(), answers.items())
        is_ambiguous = any(len(self.meanings[name]) > 1 for name in answers)
        if is_ambiguous and not ProjectFolder(self.project).log().out():
            with pytest.raises(OsalError, match="different images"):
                osal.import_answers(self.project, path, overwrite=True)
        by_picture = {self.pictures[name]: answer for name, answer in answers.items()}
        self.expect(path, by_picture, overwrite=self.random.random() < 0.5, current_names=is_ambiguous)

    def take_back(self):
        if self.imports:
            number = self.random.choice(sorted(self.imports))
            osal.undo_import(self.project, number)
            del self.imports[number]

    def relabel(self, old, new):
        for answers in [*self.imports.values(), *self.shown]:
            answers.update({each: new for each, answer in answers.items() if answer == old})

    def unused_class(self):
        return self.random.choice([name for name in (*WANTED, "dog", "eel") if name not in self.classes])

    def rename(self):
        old = self.random.choice(self.classes)
        new = self.unused_class()
        osal.edit(self.project, rename={old: new})
        self.classes[self.classes.index(old)] = new
        self.relabel(old, new)

    def merge_and_add(self):
        old = self.classes.pop(self.random.randrange(len(self.classes)))
        into = self.any_answer(besides=["skip"])
        osal.edit(self.project, merge={old: into})
        self.relabel(old, into)
        self.classes.append(self.unused_class())
        osal.edit(self.project, add=self.classes[-1])

    def move(self):
        (old,) = self.some_names(1)
        new = f"{next(self.numbers)}.png"
        (self.photos / old).rename(self.photos / new)
        self.pictures[new] = self.pictures.pop(old)

    def renumber(self):
        first, second = self.some_names(2)
        exchange_names(self.photos / first, self.photos / second)
        self.pictures |= {first: self.pictures[second], second: self.pictures[first]}

    def edit_metadata(self):
        (name,) = self.some_names(1)
        with_metadata(self.photos / name, Artist=str(next(self.numbers)), Orientation=self.random.choice([1, 6]))

    def edit_pixels(self):
        self.draw(*self.some_names(1))

    def delete_catalogue(self):
        (self.project / "images.db").unlink()

    def query(self):
        path = self.new_path()
        if len(set(self.pictures.values()) - self.truth.keys()) < 4 or ProjectFolder(self.project).log().out():
            return
        osal.query(self.project, path, budget=2)
        pictures = dict(self.pictures)
        if any(pictures[row["id"]] in self.truth for row in read_csv(path)):
            osal.edit(self.project, recall=True)  # an answer to a repeated question needs no --overwrite

        def fill_in():
            rows = [row | {"label": self.any_answer()} for row in read_csv(path)]
            self.expect(write_rows(path, rows), {pictures[row["id"]]: row["label"] for row in rows}, overwrite=True)

        self.returns.append(fill_in)

    def has_model(self):
        return any(answer in self.classes for answer in self.truth.values())

    def corrections(self, written):
        """A function that picks some rows of an output, with labels that they do not have under any name."""
        shown = dict(written)
        self.shown.append(shown)

        def pick():
            names = self.random.sample(sorted(written), self.random.randrange(3))
            return {name: self.any_answer(besides=(written[name], shown[name])) for name in names}

        return pick

    def predict(self):
        if not self.has_model():
            return
        osal.predict(self.project, out=self.home / "labels.csv")
        rows = read_csv(self.home / "labels.csv")
        pictures = dict(self.pictures)
        pick = self.corrections({row["id"]: row["label"] for row in rows})

        def correct():
            changes = pick()
            kept = [row for row in rows if row["id"] in changes or self.random.random() < 0.9]
            self.random.shuffle(kept)
            path = write_rows(self.new_path(), [row | {"label": changes.get(row["id"], row["label"])} for row in kept])
            self.expect(path, {pictures[name]: answer for name, answer in changes.items()}, overwrite=True)

        self.returns.append(correct)

    def export(self):
        if not self.has_model():
            return
        folder = osal.export(self.project, formats="csv,folders").folder
        copies = {path.name: path for path in folder.glob("folders/*/*/*.png")}
        pictures = dict(self.pictures)
        pick = self.corrections({name: path.parent.name for name, path in copies.items()})

        def sort():
            changes = pick()
            moves = {copies[name]: copies[name].parents[1] / answer / name for name, answer in changes.items()}
            for old, new in moves.items():
                new.parent.mkdir(exist_ok=True)
                old.rename(new)
            self.expect(folder, {pictures[name]: answer for name, answer in changes.items()}, overwrite=True)
            for old, new in moves.items():
                new.rename(old)

        self.returns.append(sort)

    def bring_back(self):
        if self.returns:
            self.random.choice(self.returns)()


ACTS = {
    World.import_by_name: 5,
    World.bring_back: 5,
    World.take_back: 2,
    World.renumber: 2,
    **dict.fromkeys([World.rename, World.merge_and_add, World.move, World.edit_metadata, World.edit_pixels], 1),
    **dict.fromkeys([World.query, World.predict, World.export], 1.2),
    World.delete_catalogue: 0.5,
}


@pytest.mark.parametrize("seed", range(12))
def test_no_answer_is_lost_moved_or_invented(seed, tmp_path):
    world = World(tmp_path, seed)
    world.check()
    for act in world.random.choices(list(ACTS), list(ACTS.values()), k=STEPS):
        act(world)
        world.check()
