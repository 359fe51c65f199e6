"""Each command and its Python call, on a small and a large pool of made-up embeddings; and a start on cached images.

python benchmarks/commands.py each SCRATCH_FOLDER
python benchmarks/commands.py cached IMAGE_FOLDER [FLAGS OF OSAL RUN]
"""

import csv
import os
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tables import heading, row
from timing import command, made_up_pool, timed

import osal

SIZES = 2000, 100_000
PARTS = ("", "train_labels"), ("test/", "test_labels")


def steps(data):
    """Each command's name, arguments and options."""
    with np.load(data) as arrays:
        truth = {f"{prefix}{row}": label for prefix, key in PARTS for row, label in enumerate(arrays[key])}

    def answer(name, ids):
        lines = (f"{row},{'abcd'[truth[row]] if truth[row] < 4 else 'unknown'}\n" for row in ids)
        Path(name).write_text("id,label\n" + "".join(lines))
        return name

    yield "run", [], {"data": data, "out": "run"}
    yield "train", [], {"data": data, "known": 10, "out": "trained"}
    yield "resume", ["run"], {}
    yield "evaluate", ["run"], {"detectors": "msp,energy,mahalanobis"}
    yield "compare", [], {"data": data, "seeds": 2, "rounds": 2, "out": "compared"}
    yield "report", ["compared"], {"out": "report"}
    yield "check", ["scout"], {}
    yield "init", ["project"], {"data": data, "classes": "a,b,c,d"}
    yield "embed", ["project"], {}
    yield "import", ["project", answer("first.csv", map(str, range(200)))], {}
    yield "query", ["project"], {"out": "batch.csv"}
    with Path("batch.csv").open() as file:
        batch = [each["id"] for each in csv.DictReader(file)]
    osal.import_answers("project", answer("second.csv", batch))
    yield "query", ["project"], {"out": "next.csv"}
    yield "status", ["project"], {}
    yield "predict", ["project"], {"out": "labels.csv"}
    yield "export", ["project"], {}
    yield "edit", ["project"], {"add": "e"}


def as_command(name, arguments, options):
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    return command(name, *arguments, *flags)[0]


def as_call(name, arguments, options):
    call = osal.import_answers if name == "import" else getattr(osal, name)
    return timed(call, *arguments, **options)[0]


def each(folder):
    seconds = {}
    for size in SIZES:
        data = made_up_pool(Path(folder).absolute(), size, 20)
        for way in (as_command, as_call):
            with TemporaryDirectory() as scratch, chdir(scratch):
                os.environ["OSAL_CACHE"] = "cache"
                for number, (name, *given) in enumerate(steps(data)):
                    taken = way(name, *given)
                    seconds.setdefault((number, name), []).append(f"{taken:.1f}")
    heading("Command", *(f"{size:,}: {way}" for size in SIZES for way in ("command", "call")))
    for (_, name), cells in seconds.items():
        row(name, *cells)


def cached(folder, *flags):
    heading("Until the run is announced, s", "Until round 0 is measured")
    for _ in range(3):
        with TemporaryDirectory() as out:
            started = time.perf_counter()
            times = []
            arguments = sys.executable, "-m", "osal", "run", "--data", folder, *flags, "--rounds", "1", "--out", out
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
                for line in process.stdout:
                    if line.startswith(("Run ", "Round ")):
                        times.append(f"{time.perf_counter() - started:.1f}")
        row(*times)


if __name__ == "__main__":
    {"each": each, "cached": cached}[sys.argv[1]](*sys.argv[2:])
