"""From a config and flags to the cells of a comparison."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from osal import registry
from osal.config import BATCH_SETTINGS, Choice, Options, Settings, comma_separated, read_config
from osal.core.batches import Selector
from osal.core.recipe import Recipe
from osal.data.samples import Samples
from osal.data.split import make_split
from osal.errors import OsalError, brief
from osal.simulation.compare.cell import Cell, content_of, playable
from osal.simulation.limits import LIMITS
from osal.simulation.plan import Plan, check_names, resolve
from osal.simulation.protocols import settings_under
from osal.simulation.report.record import label_of

CommaSeparated = BeforeValidator(comma_separated)


class Grid(Options):
    """What varies. A list that is left out has one value: the settings' own."""

    strategies: Annotated[list[Any], CommaSeparated, Field(min_length=1)] | None = None
    seeds: PositiveInt = 5
    budgets: Annotated[list[PositiveInt], CommaSeparated] | None = None
    known_shares: Annotated[list[Annotated[float, Field(gt=0, le=1)]], CommaSeparated] | None = None
    limits: bool = True


def load_grid(config: str | Path | None, overrides: Mapping[str, Any]) -> tuple[Grid, list[Settings]]:
    """The grid, and settings for each of its strategies."""
    from_file = read_config(config)
    overrides = {key: value for key, value in overrides.items() if value is not None}
    for single, several in {"budget": "budgets", "unknown_share": "known_shares"}.items():
        if single in overrides:
            from_file.pop(several, None)
    if isinstance(overrides.get("strategies"), type | Options):
        overrides["strategies"] = [overrides["strategies"]]
    grid = Grid.parse({key: value for key, value in (from_file | overrides).items() if key in Grid.model_fields})
    layers = [{key: each[key] for key in each if key not in Grid.model_fields} for each in (from_file, overrides)]
    for_all = {key: layers[1].pop(key) for key in overrides if key.startswith("strategy.")}
    # One thread a cell, so that results do not depend on how many cells run at once.
    layers.insert(0, {"threads": 1})

    def settings_of(*own: Mapping[str, Any]) -> Settings:
        return settings_under(config, *layers, *own)

    entrants = [settings_of(_methods(each), for_all) for each in grid.strategies or ["", "random"]]
    for each in entrants:
        check_names(each)
    if grid.limits and entrants[0].rounds:
        plain_batches = {name: Settings.model_fields[name].default for name in BATCH_SETTINGS}
        entrants += [settings_of({"strategy": name}, plain_batches) for name in LIMITS]
    distinct = [each for index, each in enumerate(entrants) if each not in entrants[:index]]
    for first, second in itertools.combinations(distinct, 2):
        if label_of(first) == label_of(second):
            raise OsalError(f"two strategies would both be called {label_of(first)}; rename one of them")
    return grid, distinct


def cells_by_split(grid: Grid, entrants: list[Settings]) -> Iterator[tuple[Plan, list[Cell]]]:
    """Each seed's split, with the cells that share it. The first step checks every method's needs."""
    first = entrants[0]
    shares: list[float | None] = [round(1 - share, 9) for share in dict.fromkeys(grid.known_shares or ())]
    budgets = dict.fromkeys(grid.budgets or [first.budget])
    for seed, share in itertools.product(range(first.seed, first.seed + grid.seeds), shares or [first.unknown_share]):
        place = {"seed": seed, "unknown_share": share}
        split = make_split(first.model_copy(update=place))
        resolved = [_resolve(each.model_copy(update=place), split.pool) for each in entrants]
        plan = Plan(playable(resolved[0]), split)
        content = content_of(plan)
        sized = (each.model_copy(update={"budget": budget}) for budget in budgets for each in resolved)
        yield plan, [Cell.of(each, content) for each in sized]


def _methods(entrant: Any) -> dict[str, Any]:
    """The settings of one entry in `strategies`: a strategy, a pair with its learner, or `strategy+learner`."""
    if isinstance(entrant, str):
        entrant = _split_at_plus(entrant)
    parts = entrant if isinstance(entrant, tuple | list) else [entrant]
    if len(parts) not in (1, 2):
        raise OsalError(f"strategies holds {brief(entrant)}: expected a strategy, or a strategy and a learner")
    kinds: tuple[registry.Kind, ...] = ("strategy", "learner")
    given = {kind: part for kind, part in zip(kinds, parts, strict=False) if part != ""}
    settings: dict[str, Any] = {kind: registry.storable(kind, part).model_dump() for kind, part in given.items()}
    # These may follow a strategy as if they were its options, so that one comparison can have them on and off.
    for name in BATCH_SETTINGS & settings.get("strategy", {}).keys():
        settings[name] = settings["strategy"].pop(name)
    return settings


def _split_at_plus(text: str) -> list[str]:
    """A plus sign in a number or in a path is no separator."""
    whole = Choice.parse(text, "strategy").file
    for plus in re.finditer(r"\+", text):
        learner = Choice.parse(text[plus.end() :], "learner")
        is_name = re.fullmatch(r"[a-z][\w-]*", learner.name)
        is_file = learner.file and learner.file.is_file() and not (whole and whole.is_file())
        if is_name or is_file:
            return [text[: plus.start()], text[plus.end() :]]
    return [text]


def _resolve(settings: Settings, pool: Samples) -> Settings:
    resolved = resolve(settings, pool)
    Selector.of(Recipe.of(resolved), playable(resolved))
    return resolved
