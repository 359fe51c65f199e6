"""One run of a comparison: what it is keyed on, and playing it in any process."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from osal.config import Choice, Settings
from osal.data.split import make_split
from osal.errors import OsalError, describe
from osal.evaluation.calibration import Calibration
from osal.simulation.compare.sources import source_digest
from osal.simulation.evaluation import measure
from osal.simulation.limits import LIMITS
from osal.simulation.oracle import Rounds
from osal.simulation.plan import Plan
from osal.simulation.report.record import Record, label_of
from osal.simulation.setup import using_threads
from osal.storage.store import Store

# These count by their content, so that moving the data makes nothing stale.
LOCATIONS = {"data", "unlabeled", "benchmark"}


@dataclass(frozen=True)
class Cell:
    settings: Settings
    key: str

    @classmethod
    def of(cls, settings: Settings, content: dict[str, Any]) -> "Cell":
        parts = settings.model_dump(exclude=LOCATIONS), content, source_digest(playable(settings))
        return cls(settings, hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24])

    def __str__(self) -> str:
        share = self.settings.unknown_share
        condition = f"budget {self.settings.budget}" + ("" if share is None else f", {1 - share:.0%} known")
        return f"{label_of(self.settings)}, seed {self.settings.seed}, {condition}"


def playable(settings: Settings) -> Settings:
    """A limit's rounds need a strategy, which they never ask."""
    is_limit = settings.strategy.name in LIMITS
    return settings.model_copy(update={"strategy": Choice(name="random")}) if is_limit else settings


def content_of(plan: Plan) -> dict[str, Any]:
    sets = plan.benchmark.sets if plan.benchmark else {}
    return plan.identity() | {"benchmark": {name: samples.fingerprint() for name, samples in sets.items()}}


def play(cell: Cell) -> Record | str:
    """The cell's record, or a line on why it failed."""
    try:
        with using_threads(cell.settings.threads):
            return _play(cell)
    except (Exception, SystemExit) as error:
        return describe(error)


def _play(cell: Cell) -> Record:
    plan = Plan(playable(cell.settings), make_split(cell.settings))
    if Cell.of(cell.settings, content_of(plan)) != cell:
        raise OsalError("this worker's data or code is not what the comparison started with")
    with TemporaryDirectory() as folder, Store.create(Path(folder), plan.facts()) as store:
        rounds = LIMITS.get(cell.settings.strategy.name, Rounds)(plan, store)
        classifier = rounds.conclude(rounds.play(lambda row: None), Calibration([], 1.0))
        benchmark = measure(classifier, plan.benchmark) if plan.benchmark else []
        store.note(test=measure(classifier, plan.test), benchmark=benchmark)
        rows = [row | {"strategy": str(cell.settings.strategy)} for row in store.metrics()]
        return Record.of(store, plan.split.pool, settings=cell.settings, rounds=rows)
