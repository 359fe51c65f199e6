"""Kills five commands at random moments, starts each again, and compares the end with that of an unbroken one.

python benchmarks/kills.py CLASS_FOLDERS [KILLS_OF_EACH [COMMAND,COMMAND]]
"""

import csv
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from tables import heading, row
from timing import timed

import osal
from osal import cli
from osal.data import readers
from osal.project.folder import ProjectFolder

MODEL = "--encoder", "resnet18.a1_in1k", "--image-size", 32
ROUNDS = "--rounds", 3, "--budget", 20, *MODEL
# Imports are done before the fork, so that every kill falls in the command's own work.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["__main__", "timm", "osal.simulation.compare.comparing", "osal.project.web.server"])


def in_child(folder, arguments):
    os.setsid()
    os.chdir(folder)
    os.environ["OSAL_CACHE"] = str(folder / "cache")
    sys.argv = ["osal", *map(str, arguments)]
    sys.stdout = Path("output").open("w")  # noqa: SIM115
    cli.main()


def was_killed(folder, arguments, after=None):
    """Otherwise it ended sooner, and well."""
    process = PROCESSES.Process(target=in_child, args=(folder, arguments))
    process.start()
    process.join(after)
    if process.is_alive():
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
    assert process.exitcode in (0, -signal.SIGKILL), arguments
    return bool(process.exitcode)


def answers(folder):
    table = osal.Project(folder / "out").answers
    return dict(zip(table["id"], table["label"], strict=True))


def measured(folder):
    with (folder / "out/rounds.csv").open() as file:
        return [each | {"seconds": None} for each in csv.DictReader(file)]


def printed_address(folder, is_over):
    """The address that `osal label` prints, or None if it is killed first."""
    while not is_over.wait(0.01):
        found = re.search(r"(http://127\.0\.0\.1:\S+)\s", (folder / "output").read_text())
        if found:
            return found[1]
    return None


class Run:
    """What the other commands share with it: how to begin, what to call, what must hold after a kill, and the end."""

    def __init__(self, data):
        self.data = Path(data).absolute()
        self.classes = readers.read(data).classes[:3]
        folders = {name: name.split("/")[-2] for name in readers.read_all(data).ids}
        self.truth = {name: each if each in self.classes else "unknown" for name, each in folders.items()}

    def begin(self, folder):
        lines = (f"{name},{answer}\n" for name, answer in self.truth.items())
        (folder / "answers.csv").write_text("id,label\n" + "".join(lines))

    def arguments(self, folder):
        if (folder / "out/osal.db").exists():
            return "resume", "out"
        return "run", "--data", self.data, "--strategy", "pal", *ROUNDS, "--out", "out"

    def attempt(self, folder, after=None):
        return was_killed(folder, self.arguments(folder), after)

    def end(self, folder):
        return measured(folder), (folder / "out/queries.csv").read_text(), (folder / "out/scores.csv").read_text()


class Compare(Run):
    def arguments(self, folder):
        grid = "--strategies", "scout,random", "--seeds", 2, "--no-limits", "--jobs", 1
        return "compare", "--data", self.data, *grid, *ROUNDS, "--out", "out"

    def end(self, folder):
        return measured(folder), (folder / "out/report.html").read_text().rstrip().endswith("</html>")


class Init(Run):
    def arguments(self, folder, *labels):
        labels = labels or ("--labels", "answers.csv")
        return "init", "out", "--data", self.data, "--classes", ",".join(self.classes), *MODEL, *labels

    def end(self, folder):
        return answers(folder), ProjectFolder(folder / "out").catalogue.digests()


class Import(Init):
    start = None

    def begin(self, folder):
        super().begin(folder)
        if not self.start:
            was_killed(folder, Init.arguments(self, folder, "--seed", 0))
            self.start = shutil.copytree(folder / "out", folder.with_name(f"{folder.name} start"))
        shutil.copytree(self.start, folder / "out", dirs_exist_ok=True)

    def attempt(self, folder, after=None):
        killed = was_killed(folder, ("import", "out", "answers.csv"), after)
        assert answers(folder) in ({}, self.truth), "a file went in by halves"
        return killed


class Label(Import):
    """A client answers image by image until the server dies. Each answer that was confirmed must be there."""

    def attempt(self, folder, after=None):
        confirmed = answers(folder)
        is_over = threading.Event()
        (folder / "output").write_text("")
        with ThreadPoolExecutor() as threads:
            client = threads.submit(self.answer, folder, confirmed, is_over)
            try:
                was_killed(folder, ("label", "out", "--no-browser", "--budget", 12), after or 5)
            finally:
                is_over.set()
            client.result()
        assert confirmed.items() <= answers(folder).items() <= self.truth.items(), "an answer was lost"
        return bool(after)

    def answer(self, folder, confirmed, is_over):
        address = printed_address(folder, is_over)
        if not address:
            return
        with suppress(httpx.TransportError), httpx.Client(base_url=address, trust_env=False) as server:
            while not is_over.is_set():
                batch = server.post("api/batch", json={}).raise_for_status().json()
                for item in batch["items"] or ():
                    given = {"key": item["key"], "answer": self.truth[item["id"]], "was": item["answer"]}
                    server.post("api/answer", json={"answers": [given]}).raise_for_status()
                    confirmed[item["id"]] = given["answer"]
                    time.sleep(0.1)

    def end(self, folder):
        assert answers(folder)
        print(len(answers(folder)), "answers came through the page", file=sys.stderr)


COMMANDS = {"run": Run, "compare": Compare, "init": Init, "import": Import, "label": Label}


def torment(command, kills, scratch):
    def fresh(number):
        folder = scratch / f"{type(command).__name__} {number}"
        folder.mkdir()
        command.begin(folder)
        return folder

    command.attempt(fresh("warm"))
    unbroken = fresh("unbroken")
    seconds, _ = timed(command.attempt, unbroken)
    expected = command.end(unbroken)
    ends = 0
    left = kills
    while left:
        folder = fresh(ends)
        while command.attempt(folder, random.uniform(0, seconds) if left else None):
            left -= 1
        assert command.end(folder) == expected, folder
        ends += 1
    row(type(command).__name__.lower(), kills, f"{seconds:.1f}", ends)


def main(data, kills=40, names="run,compare,init,import,label"):
    random.seed(0)
    heading("Command", "Kills", "Seconds, unbroken", "Ends, all as unbroken")
    with TemporaryDirectory() as scratch:
        for name in names.split(","):
            torment(COMMANDS[name](data), int(kills), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
