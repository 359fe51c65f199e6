"""Which runs may be set side by side."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from osal.data.pixels import FULL_DEPTH
from osal.errors import OsalError
from osal.simulation.report.record import Record

Condition = tuple[int, float | None]
Item = TypeVar("Item")

# Methods are what is compared, paths count by their content, and the rest cannot favour a strategy.
FREE = {
    *("strategy", "learner", "detector", "neck", "seed", "budget", "unknown_share"),
    *("data", "unlabeled", "benchmark", "encoder", "aux_encoder", "aux_image_size", "known", "known_classes"),
    *("spot_checks", "defer_duplicates", "separate_copies", "accept", "device", "threads"),
}


def condition_of(record: Record) -> Condition:
    """The budget and the unknown share. Each such pair has a ranking of its own."""
    return record.settings.budget, record.settings.unknown_share


def by_condition(records: list[Record]) -> list[list[Record]]:
    """Runs by budget and known share, once it is clear that nothing else sets them apart."""
    _require_same(records, lambda each: None, _protocol)
    _require_same(records, lambda each: str(each.settings.learner), _model)
    _require_same(records, lambda each: (each.settings.unknown_share, each.settings.seed), _split)
    _require_same(records, lambda each: (condition_of(each), each.settings.seed, each.label), _queries)
    return list(grouped(records, condition_of).values())


def require_same_conditions(folders: dict[str, list[Record]]) -> None:
    """Refuse folders whose runs would not land in the same rankings."""
    conditions = {name: set(map(condition_of, records)) for name, records in folders.items()}
    first, *others = conditions
    for name in others:
        if conditions[name] != conditions[first]:
            raise OsalError(f"cannot pair {first} with {name}: their budgets or unknown shares differ")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    """The items that have each key, in their order."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _protocol(record: Record) -> dict[str, Any]:
    sets = sorted({row["dataset"] for row in record.benchmark})
    settings = record.settings.model_dump(exclude=FREE)
    settings["bit_depth"] = record.settings.bit_depth or FULL_DEPTH  # a cell of an earlier release stores none
    return settings | {"the encoder": record.encoder, "the benchmark": sets}


def _model(record: Record) -> dict[str, Any]:
    return record.settings.model_dump(include={"neck", "detector"})


def _split(record: Record) -> dict[str, Any]:
    return {"the data or the known classes": record.data, "the initial labels": record.answers[0]}


def _queries(record: Record) -> dict[str, Any]:
    return {"their queries, under one name and seed": record.answers}


def _require_same(
    records: list[Record], within: Callable[[Record], Hashable], traits: Callable[[Record], dict[str, Any]]
) -> None:
    for first, *others in grouped(records, within).values():
        expected = traits(first)
        for other in others:
            for name, value in traits(other).items():
                if value != expected[name]:
                    pair = " with ".join(f"{each.label} (seed {each.settings.seed})" for each in (first, other))
                    raise OsalError(f"cannot pair {pair}: they differ in {name}")
