"""Long loops announce themselves here; whoever owns the terminal decides what to show."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Tracker = Callable[[Sequence[Any], str], Iterable[Any]]

_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


def track(steps: Sequence[T], description: str) -> Iterable[T]:
    """The steps, with their progress shown if a tracker is set."""
    tracker = _tracker.get()
    return tracker(steps, description) if tracker else steps


@contextmanager
def tracked_by(tracker: Tracker) -> Iterator[None]:
    """Hand the long loops in the body to this tracker."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
