"""What is on disk: one SQLite database in a folder, with arrays and weights beside it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from osal.errors import OsalError, first_line
from osal.storage.database import DATABASE, connected
from osal.storage.migrations import create_tables, migrated
from osal.utils.files import locked, replacing, require_empty

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["DATABASE", "Answer", "Proposal", "Store", "require_vacant"]

ANSWER_COLUMNS = "round, id, digest, answer, source, event, role"  # the column `digest` holds the key


@dataclass(frozen=True)
class Answer:
    """An answer on the image with this `key`, which in a run is its digest.

    In a project, `event` is the number of the import or save that gave the answer.
    `role` is empty, or says that the answer is a "check" of the model's label or a "confirmation" of an earlier answer.
    """

    round: int
    id: str
    key: bytes
    answer: str
    source: str = "oracle"
    event: int = 0
    role: str = ""


@dataclass(frozen=True)
class Proposal:
    """A round's batch, with the strategy's state after choosing it."""

    ids: list[str]
    state: dict[str, Any]
    notes: dict[str, Any]


class Store:
    """Every write is one transaction or one rename, so a kill at any moment leaves a store that opens."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database

    @classmethod
    @contextmanager
    def create(cls, folder: Path, facts: Mapping[str, Any]) -> Iterator[Self]:
        """A new store with these facts in a vacant folder, which stays locked during the body."""
        require_vacant(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            require_vacant(folder)
            with replacing(folder / DATABASE) as scratch, connected(scratch) as database:
                create_tables(database, for_project=facts.get("kind") == "project")
                cls(folder, database).note(**facts)
            with cls.read(folder) as store:
                yield store

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Self]:
        """For a run's rounds, which no other process may be working on."""
        with cls.read(folder) as store, locked(folder):
            yield store

    @classmethod
    @contextmanager
    def read(cls, folder: Path) -> Iterator[Self]:
        """An existing store, in the current format and without the folder's lock."""
        if not (folder / DATABASE).is_file():
            raise OsalError(f"{folder} holds no run or project")
        with migrated(folder) as database:
            yield cls(folder, database)

    def require(self, kind: Literal["run", "project"]) -> Self:
        """The store itself, if it is of this kind."""
        found = self.facts()["kind"]
        if found != kind:
            raise OsalError(f"{self.folder} holds a {found}, not a {kind}")
        return self

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Reads and writes that no other connection can come between. An inner one joins the outer."""
        if self._database.in_transaction:
            yield self._database
            return
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def facts(self) -> dict[str, Any]:
        """Everything that `note` has stored, by name."""
        return {name: json.loads(value) for name, value in self._database.execute("SELECT name, value FROM facts")}

    def note(self, **facts: Any) -> None:
        """Store each value as JSON, in place of an earlier one of its name."""
        with self.transaction():
            rows = [(name, json.dumps(value)) for name, value in facts.items()]
            self._database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def proposal(self, round: int) -> Proposal | None:
        """The batch that was proposed in this round, if one was."""
        row = self._database.execute("SELECT ids, state, notes FROM proposals WHERE round = ?", (round,)).fetchone()
        return Proposal(*map(json.loads, row)) if row else None

    def proposals(self) -> dict[int, Proposal]:
        """Each round's proposed batch, in the order of the rounds."""
        rows = self._database.execute("SELECT round, ids, state, notes FROM proposals ORDER BY round")
        return {round: Proposal(*map(json.loads, parts)) for round, *parts in rows}

    def propose(self, round: int, proposal: Proposal) -> None:
        """Keep a batch with the strategy's state, which takes effect when the round's answers are recorded."""
        values = [json.dumps(part) for part in (proposal.ids, proposal.state, proposal.notes)]
        with self.transaction():
            self._database.execute("INSERT INTO proposals VALUES (?, ?, ?, ?)", (round, *values))

    def answers(self) -> list[Answer]:
        """Every recorded answer, the oldest first, also those that later ones replace."""
        rows = self._database.execute(f"SELECT {ANSWER_COLUMNS} FROM answers ORDER BY sequence")
        return [Answer(*row) for row in rows]

    def record(self, answers: Iterable[Answer]) -> None:
        """Append the answers to the log: all of them, or none."""
        with self.transaction():
            rows = (tuple(vars(answer).values()) for answer in answers)
            self._database.executemany(f"INSERT INTO answers ({ANSWER_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def metrics(self) -> list[dict[str, Any]]:
        """What `measure` stored for each round, in order."""
        return [json.loads(value) for (value,) in self._database.execute("SELECT value FROM metrics ORDER BY round")]

    def measure(self, round: int, metrics: Mapping[str, Any]) -> None:
        """Store a round's metrics, which must be fit for JSON."""
        with self.transaction():
            self._database.execute("INSERT INTO metrics VALUES (?, ?)", (round, json.dumps(metrics)))

    def save(self, name: str, tensors: Mapping[str, "Tensor"], **notes: Any) -> None:
        """Write tensors and their notes to a file beside the database."""
        import safetensors.torch  # torch takes seconds to import, and answers do not need it

        packed = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
        with replacing(self.folder / f"{name}.safetensors") as scratch:
            scratch.write_bytes(safetensors.torch.save(packed, {"notes": json.dumps(notes)}))

    def load(self, name: str) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
        """Saved tensors and their notes; both are empty if there are none."""
        import safetensors

        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            return {}, {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                return {key: file.get_tensor(key) for key in file.keys()}, json.loads(file.metadata()["notes"])  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise OsalError(f"{path} is damaged: {first_line(error)}") from None


def require_vacant(folder: Path) -> None:
    """Refuse a folder that holds a run, a project or any other visible file."""
    if (folder / DATABASE).exists():
        raise OsalError(
            f"{folder} already holds a run or a project; `osal resume` continues a run, or choose another folder"
        )
    require_empty(folder)
