"""From a config and flags to the cells of a comparison."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from osal.config import Names, Options, Settings, comma_separated, layered, read_config
from osal.data.samples import Samples
from osal.data.split import make_split
from osal.errors import OsalError
from osal.simulation.compare.cell import Cell, content_of, playable
from osal.simulation.limits import LIMITS
from osal.simulation.plan import Plan
from osal.simulation.report.record import label_of
from osal.simulation.setup import Setup, check_names, resolve

Listed = BeforeValidator(comma_separated)


class Grid(Options):
    """What varies. A list that is left out has one value: the settings' own."""

    strategies: Names | None = None
    seeds: PositiveInt = 5
    budgets: Annotated[list[PositiveInt], Listed] | None = None
    known_shares: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Listed] | None = None
    limits: bool = True


def load_grid(config: str | Path | None, overrides: Mapping[str, Any]) -> tuple[Grid, list[Settings]]:
    """The grid, and settings for each of its strategies."""
    from_file, overrides = read_config(config), {key: value for key, value in overrides.items() if value is not None}
    for single, several in {"budget": "budgets", "unknown_share": "known_shares"}.items():
        if single in overrides:
            from_file.pop(several, None)
    grid = Grid.parse({key: value for key, value in (from_file | overrides).items() if key in Grid.model_fields})
    layers = [{key: each[key] for key in each if key not in Grid.model_fields} for each in (from_file, overrides)]
    for_all = {key: layers[1].pop(key) for key in overrides if key.startswith("strategy.")}
    # One thread a cell, so that results do not depend on how many cells run at once.
    layers.insert(0, {"threads": 1})
    entries = [layered(*layers, _methods(text), for_all) for text in grid.strategies or ["", "random"]]
    for each in entries:
        check_names(each)
    if grid.limits and entries[0].rounds:
        entries += [layered(*layers, {"strategy": name}) for name in LIMITS]
    distinct = [each for index, each in enumerate(entries) if each not in entries[:index]]
    for first, second in itertools.combinations(distinct, 2):
        if label_of(first) == label_of(second):
            raise OsalError(f"two strategies would both be called {label_of(first)}; rename one of the files")
    return grid, distinct


def cells_by_split(grid: Grid, entries: list[Settings]) -> Iterator[tuple[Plan, list[Cell]]]:
    """Each seed's split, with the cells that share it. The first step checks every method's needs."""
    first = entries[0]
    shares: list[float | None] = [round(1 - share, 9) for share in dict.fromkeys(grid.known_shares or ())]
    for seed, share in itertools.product(range(first.seed, first.seed + grid.seeds), shares or [first.unknown_share]):
        place = {"seed": seed, "unknown_share": share}
        split = make_split(first.model_copy(update=place))
        resolved = [_resolve(each.model_copy(update=place), split.pool) for each in entries]
        plan = Plan(playable(resolved[0]), split)
        content, budgets = content_of(plan), dict.fromkeys(grid.budgets or [first.budget])
        sized = (each.model_copy(update={"budget": budget}) for budget in budgets for each in resolved)
        yield plan, [Cell.of(each, content) for each in sized]


def _methods(text: str) -> dict[str, str]:
    """`strategy+learner`. A plus sign in a number or a path is no separator."""
    parts = re.split(r"\+(?=[a-z][\w-]*(?::|$))", text, maxsplit=1)
    return {kind: part for kind, part in zip(("strategy", "learner"), parts, strict=False) if part}


def _resolve(settings: Settings, pool: Samples) -> Settings:
    resolved = resolve(settings, pool)
    setup = Setup.of(resolved)
    setup.method("strategy", playable(resolved).strategy)
    setup.method("detector", resolved.detector)
    return resolved
