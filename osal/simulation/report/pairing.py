"""Which runs may be set side by side."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from osal.data.pixels import FULL_DEPTH
from osal.errors import OsalError
from osal.simulation.report.record import Record

Condition = tuple[int, float | None]

# Methods are what is compared, paths count by their content, and the rest cannot favour a strategy.
FREE = {
    *("strategy", "learner", "detector", "neck", "seed", "budget", "unknown_share"),
    *("data", "unlabeled", "benchmark", "encoder", "aux_encoder", "aux_image_size", "known", "known_classes"),
    *("spot_checks", "defer_duplicates", "separate_copies", "accept", "device", "threads"),
}


def condition_of(record: Record) -> Condition:
    return record.settings.budget, record.settings.unknown_share


def by_condition(records: list[Record]) -> list[list[Record]]:
    """Runs by budget and known share, once it is clear that nothing else sets them apart."""
    _require_same(records, lambda each: None, _protocol)
    _require_same(records, lambda each: str(each.settings.learner), _model)
    _require_same(records, lambda each: (each.settings.unknown_share, each.settings.seed), _split)
    _require_same(records, lambda each: (condition_of(each), each.settings.seed, each.label), _queries)
    return list(grouped(records, condition_of).values())


def require_same_conditions(folders: dict[str, list[Record]]) -> None:
    (first, expected), *others = ((name, set(map(condition_of, records))) for name, records in folders.items())
    for name, conditions in others:
        if conditions != expected:
            raise OsalError(f"cannot pair {first} with {name}: their budgets or unknown shares differ")


def grouped(records: Iterable[Record], key: Callable[[Record], Hashable]) -> dict[Any, list[Record]]:
    groups: dict[Hashable, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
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
