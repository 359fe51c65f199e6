"""`osal import`: a file's answers go in whole, or not at all."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from osal.conventions import UNLABELLED, label_names
from osal.data import readers
from osal.errors import OsalError
from osal.project.answers import WITHDRAWN, AnswerLog
from osal.project.class_names import plain
from osal.project.exchange import read_entries
from osal.project.exchange.entry import Entry
from osal.project.folder import Project
from osal.project.indexing import Indexer

SOURCE = "import"
SHOWN_PROBLEMS = 10
Found = tuple[Entry, str, bytes]  # with the image's id and digest


@dataclass(frozen=True)
class Imported:
    new: int
    unchanged: int
    out: int


def import_answers(project: str | Path, file: str | Path, *, overwrite: bool = False, device: str = "auto") -> Imported:
    """Read answers from CSV, Label Studio or CVAT, or examples from class folders.

    An answer that contradicts a stored one is refused, unless `overwrite` is set.
    """
    opened, path, problems = Project(project, device), Path(file), list[str]()
    if not path.exists():
        raise OsalError(f"there is no file {path}")
    if path.is_dir() or path.suffix.lower() == ".npz":
        found = _examples(Indexer(opened), path)
    else:
        found = _identified(read_entries(path), Indexer(opened), problems)
    with opened.writing() as log:
        answers = _agreed(found, log, problems)
        changes = list(_changes(answers, log, overwrite, problems))
        if problems:
            more = f"; and {len(problems) - SHOWN_PROBLEMS} more" * (len(problems) > SHOWN_PROBLEMS)
            raise OsalError(f"nothing of {path} was imported: {'; '.join(problems[:SHOWN_PROBLEMS])}{more}")
        log.record(changes, SOURCE)
    return Imported(len(changes), len(answers) - len(changes), len(opened.log().out()))


def _examples(indexer: Indexer, path: Path) -> list[Found]:
    dataset = readers.read(str(path))
    samples, names = dataset.train[dataset.train.labels != UNLABELLED], label_names(dataset.classes)
    if not len(samples):
        raise OsalError(f"{path} has no labelled image: expected a folder for each class")
    keys, problems = indexer.take_examples(samples)
    for name, problem in problems.items():
        raise OsalError(f"cannot read the image {name}: {problem}")
    ids = [f"{path.name}/{name}" for name in samples.ids]
    found = zip(ids, samples.labels, map(keys.__getitem__, samples.ids), strict=True)
    return [(Entry(name, name, names[label]), name, digest) for name, label, digest in found]


def _identified(entries: list[Entry], indexer: Indexer, problems: list[str]) -> list[Found]:
    project = indexer.project
    # A name means the image that it meant when it was asked about, whatever has become of the file.
    asked = {question.id: question.digest for batch in project.log().batches for question in batch.questions}
    finder = Finder({*asked, *indexer.rows, *project.catalogue.files()}, Path(project.settings.data).name)
    matches = [finder.find(entry) for entry in entries]
    indexer.take_first({names[0] for names in matches if len(names) == 1} - asked.keys())
    files, found = project.catalogue.files(), []
    for entry, names in zip(entries, matches, strict=True):
        if len(names) != 1:
            reason = f"could be {names[0]} or {names[1]}" if names else "is no image of this project"
            problems.append(f"{entry.where}: {entry.image!r} {reason}")
        elif digest := asked.get(names[0]) or files[names[0]].digest:
            found.append((entry, names[0], project.keys.of([digest])[0]))
        else:
            problems.append(f"{entry.where}: {names[0]} is unreadable ({files[names[0]].problem})")
    return found


class Finder:
    """The ids that an entry may mean, by the strictest reading that gives any."""

    def __init__(self, ids: set[str], folder_name: str) -> None:
        self.ids, self.folder, self.by_name = ids, f"/{plain(folder_name)}/", defaultdict[str, list[str]](list)
        for name in sorted(ids):
            self.by_name[PurePosixPath(plain(name)).name].append(name)

    def find(self, entry: Entry) -> list[str]:
        # A leading apostrophe is what keeps a spreadsheet from reading a name as a formula.
        readings = [entry.image, entry.image.strip(), entry.image.strip().removeprefix("'")]
        if exact := [text for text in readings if text in self.ids]:
            return exact[:1]
        path = plain(readings[-1]).replace("\\", "/")
        alike = {name: plain(name) for name in self.by_name.get(PurePosixPath(path).name, ())}
        same = [name for name, text in alike.items() if text == path]
        if same or entry.is_id:
            return same
        inside = [name for name, text in alike.items() if f"/{path}".endswith(self.folder + text)]
        return inside or [name for name, text in alike.items() if text.endswith(f"/{path}")]


def _agreed(found: list[Found], log: AnswerLog, problems: list[str]) -> dict[bytes, tuple[Entry, str, str]]:
    """One answer an image. A later batch's overrules an earlier one's, and any answer overrules a skip."""
    answers: dict[bytes, tuple[Entry, str, str]] = {}
    for entry, name, digest in sorted(found, key=lambda each: each[0].round):
        try:
            answer = log.spelt(entry.answer)
        except OsalError as error:
            problems.append(f"{entry.where}: {error}")
            continue
        other, _, said = answers.get(digest, (entry, name, "skip"))
        if said == "skip" or (other.round < entry.round and answer != "skip"):
            answers[digest] = entry, name, answer
        elif answer not in (said, "skip"):
            problems.append(f"{entry.where}: {name} is {answer!r}, but {other.where} says {said!r}")
    return answers


def _changes(
    answers: dict[bytes, tuple[Entry, str, str]], log: AnswerLog, overwrite: bool, problems: list[str]
) -> Iterable[tuple[str, bytes, str]]:
    before = {(each.digest, log.spelt(each.answer)) for each in log.history if each.source == SOURCE}
    out = log.out()
    for digest, (entry, name, answer) in answers.items():
        now = log.answer(digest)
        # An old row that is still in a growing file does not answer a question that was asked anew.
        if digest in out and ((digest, answer) not in before or (now and entry.round >= out[digest])):
            yield name, digest, answer
        elif answer == now or (answer == "skip" and now != WITHDRAWN) or ((digest, answer) in before and not overwrite):
            continue  # a correction made since the last import stands
        elif overwrite or now in (WITHDRAWN, "skip"):
            yield name, digest, answer
        else:
            problems.append(
                f"{entry.where}: {name} is {answer!r}, but was answered {now!r} (--overwrite replaces that)"
            )
