"""Where cells run: in this process, or in local ones. Each yields outcomes as they come."""

import itertools
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress

import loky
import psutil

from osal.simulation.compare.cell import Cell, Played, play

Work = Iterator[tuple[Cell, bytes | None]]  # each cell with the checkpoint that it goes on from
Outcomes = Iterator[tuple[Cell, Played | str]]

MOST_DEFAULT_JOBS = 8  # each holds the data and torch, a gigabyte or so


def default_jobs(threads: int) -> int:
    """As many processes of `threads` threads as the cores allow, from 1 to `MOST_DEFAULT_JOBS`."""
    return max(1, min(int(loky.cpu_count()) // threads, MOST_DEFAULT_JOBS))


def in_this_process(work: Work) -> Outcomes:
    """Play the cells one after another, each when its outcome is asked for."""
    return ((cell, play(cell, checkpoint)) for cell, checkpoint in work)


def in_local_processes(work: Work, jobs: int) -> Outcomes:
    """Each process has an executor of its own, since one that dies takes its executor's other cells with it."""
    running: dict[Future[Played | str], tuple[Cell, loky.ProcessPoolExecutor]] = {}
    idle: list[loky.ProcessPoolExecutor] = []
    with warnings.catch_warnings(), ExitStack() as stack:
        # loky replaces a process whose memory has grown. It does so between cells, so nothing is lost.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs", UserWarning)
        while True:
            for cell, checkpoint in itertools.islice(work, jobs - len(running)):
                if not idle:
                    env = {"OMP_NUM_THREADS": str(cell.settings.threads)}
                    idle.append(loky.ProcessPoolExecutor(1, initializer=_follow, initargs=[os.getpid()], env=env))
                    stack.callback(idle[-1].shutdown, kill_workers=True)
                executor = idle.pop()
                running[executor.submit(play, cell, checkpoint)] = cell, executor
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                cell, executor = running.pop(future)
                if future.exception():
                    yield cell, "its process died, by a crash or for lack of memory"
                else:
                    idle.append(executor)
                    yield cell, future.result()


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does: after a kill, a worker would wait for work for ever."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
