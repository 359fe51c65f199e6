"""The most memory that this process holds during some work. The system's own figure covers its whole life."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

INTERVAL = 0.05


@dataclass
class Memory:
    peak: int


@contextmanager
def watching_memory() -> Iterator[Memory]:
    process, is_done = psutil.Process(), threading.Event()
    memory = Memory(process.memory_info().rss)

    def watch() -> None:
        while not is_done.wait(INTERVAL):
            memory.peak = max(memory.peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield memory
    finally:
        is_done.set()
