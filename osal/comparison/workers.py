"""Where cells run: in this process, in local ones, or on a Dask scheduler. Each yields outcomes as they come."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack

import loky

from osal.comparison.cell import Cell, play
from osal.comparison.record import Record
from osal.errors import OsalError, first_line

Outcomes = Iterator[tuple[Cell, Record | str]]

MOST_DEFAULT_JOBS = 8  # each holds the data and torch, a gigabyte or so


def default_jobs(threads: int) -> int:
    return max(1, min(int(loky.cpu_count()) // threads, MOST_DEFAULT_JOBS))


def in_this_process(cells: list[Cell]) -> Outcomes:
    return ((cell, play(cell)) for cell in cells)


def in_local_processes(cells: list[Cell], jobs: int) -> Outcomes:
    """Each process has an executor of its own, since one that dies takes its executor's other cells with it."""
    waiting, running = cells[::-1], dict[Future[Record | str], tuple[Cell, loky.ProcessPoolExecutor]]()
    idle: list[loky.ProcessPoolExecutor] = []
    with ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < jobs:
                cell = waiting.pop()
                if not idle:
                    idle.append(loky.ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": str(cell.settings.threads)}))
                    stack.callback(idle[-1].shutdown, kill_workers=True)
                executor = idle.pop()
                running[executor.submit(play, cell)] = cell, executor
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                cell, executor = running.pop(future)
                if future.exception():
                    yield cell, "its process died, by a crash or for lack of memory"
                else:
                    idle.append(executor)
                    yield cell, future.result()


def on_dask(cells: list[Cell], address: str) -> Outcomes:
    """The scheduler hands a dead worker's cell to another."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise OsalError('--scheduler needs Dask: pip install ".[dask]" in osal\'s folder') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OsalError(f"cannot reach the Dask scheduler at {address}: {first_line(error)}") from None
    with client:
        futures = {client.submit(_play_alone, cell, pure=False): cell for cell in cells}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except Exception as error:  # it killed several workers, or they cannot import osal
                yield futures[future], first_line(error)


_busy = threading.Lock()


def _play_alone(cell: Cell) -> Record | str:
    """Thread counts are set for a whole process, so a worker with several threads must take cells in turn."""
    with _busy:
        return play(cell)
