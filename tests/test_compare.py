import re
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from conftest import QUICK
from distributed import Client
from helpers import read_csv

import osal
from osal import OsalError
from osal.config import layered
from osal.core.fitting import Fit
from osal.data.split import make_split
from osal.models.pretrained import Embedder
from osal.simulation import plots
from osal.simulation.compare import cluster, workers
from osal.simulation.compare.comparing import CellObserver
from osal.simulation.plan import Plan, resolve
from osal.simulation.report import page
from osal.simulation.report.archive import Archive
from osal.simulation.report.ranking import Criteria, Ranking
from osal.simulation.report.reporting import PAGE

MINE = """
import os, pathlib, time
from osal.strategies import Strategy

class Mine(Strategy):
    skip: int = 0
    fault: str = ""

    def select(self, view):
        if self.fault == "raise":
            return 1 / 0
        if self.fault == "die":
            os._exit(1)
        if self.fault == "stall" and not (flag := pathlib.Path(__file__).with_name("stalled")).exists():
            flag.write_text(str(os.getpid()))
            time.sleep(120)
        return view.candidates[self.skip :][: view.budget]
"""


class Counting(CellObserver):
    def planned(self, folder, total, missing):
        self.counts = total, missing


@pytest.fixture
def options(embeddings, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return {"data": embeddings, "known": 3, "budget": 10, "rounds": 2, "seeds": 2, "limits": False, **QUICK}


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(plots, "save", lambda figure, path: None)
    monkeypatch.setattr(page, "_data_uri", lambda figure: "")


@pytest.fixture(scope="module")
def finished(embeddings, tmp_path_factory):
    options = {"data": embeddings, "known": 3, "initial": 1, "budget": 10, "rounds": 3, "jobs": 1, **QUICK}
    return osal.compare(out=tmp_path_factory.mktemp("all"), strategies="neat,random,margin+oe", seeds=5, **options)


def untimed(rows):
    return [row | {"seconds": None} for row in rows]


def test_the_files_and_the_shared_start(finished):
    rows = read_csv(finished.folder / "rounds.csv")
    assert len(rows) == 5 * (4 * 4 + 2)
    assert {(row["strategy"], row["learner"]) for row in rows} >= {("margin", "oe"), ("limit-all-knowns", "plain")}
    starts = {(row["seed"], row["accuracy"]) for row in rows if (row["round"], row["learner"]) == ("0", "plain")}
    assert len(starts) == 5
    assert {row["precision"] for row in rows if row["strategy"].startswith("limit")} == {"", "1.0"}
    assert {row["recall"] for row in rows if (row["strategy"], row["round"]) == ("limit-all-knowns", "1")} == {"1.0"}
    for name in ("summary", "curves"):
        assert (finished.folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (finished.folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    mean = np.mean([float(row["open_map"]) for row in rows if row["strategy"] == "neat" and row["round"] != "0"])
    assert f"| neat† | {100 * mean:.1f} ± " in (finished.folder / "table.md").read_text(encoding="utf-8")
    assert f"neat$^\\dagger$ & {100 * mean:.1f} $\\pm$ " in (finished.folder / "table.tex").read_text()
    links = re.findall(r'(?:src|href)="(.{5})', (finished.folder / PAGE).read_text(encoding="utf-8"))
    assert set(links) == {"data:"}


@pytest.mark.parametrize(
    ("seeds", "gaps", "verdict"),
    [(5, [5, 6, 5, 6, 5], "neat wins"), (5, [5, -4, 5, -4, 5], "No clear winner"), (4, [5] * 4, "No winner is named")],
)
def test_a_winner_takes_enough_seeds_and_a_significant_gap(seeds, gaps, verdict, finished):
    records = [each for each in Archive(finished.folder).reported().values() if each.label in ("neat", "random")]
    records = [each for each in records if each.label == "random" or each.settings.seed < seeds]
    for record in records:
        for row in record.rounds:
            row["open_map"] = 0.1 * row["seed"] + (gaps[row["seed"]] / 100 if record.label == "neat" else 0)
    ranking = Ranking(records, Criteria())
    assert ranking.verdict.startswith(verdict)
    assert ranking.gain(ranking.ranked[0]).mean == pytest.approx(np.mean(gaps) / 100)


def test_only_what_is_missing_or_stale_runs_again(options, tmp_path, undrawn):
    mine, data, observer = tmp_path / "mine.py", shutil.copy(options["data"], tmp_path / "moved.npz"), Counting()

    def counts(**changes):
        grid = {"strategies": f"random,{mine},{mine}:skip=3", "jobs": 1} | options | changes
        osal.compare(out=tmp_path / "out", observer=observer, **grid)
        return observer.counts

    assert counts() == (6, 6)
    assert counts(data=data) == (6, 0)
    assert counts(seeds=3) == (9, 3)
    mine.write_text(MINE.replace("skip: int = 0", "skip: int = 1"))
    assert counts() == (6, 4)
    assert {row["strategy"] for row in read_csv(tmp_path / "out/rounds.csv")} == {"random", "mine.py", "mine.py:skip=3"}
    assert counts(strategies="random", initial=4) == (2, 2)
    np.savez(data, **{name: array[::-1] for name, array in np.load(data).items()})
    assert counts(strategies="random", data=data) == (2, 2)


def test_earlier_strategies_stay_in_the_report_or_are_named(options, tmp_path, undrawn):
    mine = tmp_path / "mine.py"

    def compare(strategies, **changes):
        report = osal.compare(out=tmp_path / "out", strategies=strategies, jobs=1, **options | changes)
        return set(report.tables["ranking"]["strategy"]), report.left_out

    compare(f"random,{mine}")
    assert compare("margin", reference="mine.py") == ({"random", "mine.py", "margin"}, {})
    assert len(osal.report(tmp_path / "out", out=tmp_path / "report").rounds) == 3 * 2 * 3
    shown, left_out = compare("entropy,margin", initial=4)
    assert (shown, left_out.keys()) == ({"entropy", "margin"}, {"random", "mine.py"})
    assert "they differ in initial" in left_out["random"]
    assert "they differ in initial" in (tmp_path / "out" / PAGE).read_text(encoding="utf-8")
    assert "each of these seeds" in compare("margin", seeds=3)[1]["random"]
    mine.write_text(MINE.replace("skip: int = 0", "skip: int = 1"))
    shown, left_out = compare("margin")
    assert (shown, left_out["mine.py"]) == ({"random", "margin"}, "its code has changed since it was run")


def test_more_rounds_redo_none(options, tmp_path, undrawn, monkeypatch):
    grid = options | {"strategies": "mqnet:steps=10,eaoa", "seeds": 1, "jobs": 1}
    osal.compare(out=tmp_path / "extended", **grid)
    whole = osal.compare(out=tmp_path / "whole", **grid | {"rounds": 3})
    trained, train = [], Fit._train
    monkeypatch.setattr(Fit, "_train", lambda self, task: trained.append(self.round) or train(self, task))
    extended = osal.compare(out=tmp_path / "extended", **grid | {"rounds": 3})
    assert (untimed(extended.rounds), trained) == (untimed(whole.rounds), [3, 3])
    for checkpoint in (tmp_path / "whole/cells").glob("*.zip"):
        checkpoint.write_bytes(checkpoint.read_bytes()[:-99])
    longer = [osal.compare(out=tmp_path / name, **grid | {"rounds": 4}) for name in ("whole", "extended")]
    assert untimed(longer[0].rounds) == untimed(longer[1].rounds)


def test_the_batches_and_the_threshold_that_people_get_are_measured(options, tmp_path, undrawn):
    grid = {"strategies": "scout,scout:spot_checks=0.25:defer_duplicates=true", "learner": "selftrain", "seeds": 1}
    report = osal.compare(out=tmp_path / "out", threshold="f1", jobs=1, **options | grid)
    ranking = report.rankings[0]
    labels = {"scout+selftrain", "scout:spot_checks=0.25:defer_duplicates=true+selftrain"}
    assert {entry.label for entry in ranking.entries} == labels
    record = next(entry for entry in ranking.entries if "spot" in entry.label).records[0]
    run = osal.run(out=tmp_path / "run", **record.settings.model_dump())
    assert record.test == run.test.metrics
    assert min(record.test[0]["open_precision"], record.test[0]["open_recall"]) > 0.7
    assert "At the threshold" in (report.folder / PAGE).read_text(encoding="utf-8")


def test_a_grid_of_budgets_and_known_shares_from_a_config(options, tmp_path, undrawn):
    (tmp_path / "grid.yaml").write_text("strategies: [random, margin]\nbudgets: [5, 10]\nknown_shares: [0.2, 0.8]\n")
    report = osal.compare(
        tmp_path / "grid.yaml", out=tmp_path / "out", jobs=1, **options | {"budget": None, "seeds": 1}
    )
    conditions = {(row["budget"], round(row["known_share"], 1)) for row in report.rounds}
    assert conditions == {(5, 0.2), (5, 0.8), (10, 0.2), (10, 0.8)}
    assert [len(each.ranked) for each in report.rankings] == [2] * 4


def test_a_failed_cell_loses_no_other_and_processes_change_nothing(options, tmp_path, undrawn):
    strategies = f"{tmp_path}/mine.py:fault=die,{tmp_path}/mine.py:fault=raise,pal"
    report = osal.compare(out=tmp_path / "two", strategies=strategies, jobs=2, **options | {"seeds": 1})
    assert sorted(report.failures.values()) == [
        "ZeroDivisionError: division by zero (mine.py, line 11)",
        "its process died, by a crash or for lack of memory",
    ]
    assert "division by zero" in (tmp_path / "two" / PAGE).read_text(encoding="utf-8")
    alone = osal.compare(out=tmp_path / "one", strategies="pal", jobs=1, **options | {"seeds": 1})
    assert untimed(report.rounds) == untimed(alone.rounds)


@pytest.fixture
def scheduler(tmp_path):
    """A real scheduler and two worker processes, on loopback only."""
    dask, local = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    local += ["--no-dashboard", "--scheduler-file", tmp_path / "scheduler.json"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "2"]] * 2]
    processes = [subprocess.Popen([*dask, *each, *local], cwd=tmp_path) for each in commands]
    try:
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, {process.pid: process for process in processes[1:]}
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_local_results_though_a_worker_is_killed(options, scheduler, tmp_path, undrawn):
    (address, processes), flag = scheduler, tmp_path / "stalled"

    def kill_the_stalled_worker():
        while not (flag.exists() and flag.read_text()):
            time.sleep(0.05)
        processes[int(flag.read_text())].kill()

    threading.Thread(target=kill_the_stalled_worker, daemon=True).start()
    strategies = f"pal,{tmp_path}/mine.py:fault=stall,badge"
    remote = osal.compare(out=tmp_path / "remote", strategies=strategies, scheduler=address, **options)
    assert sorted(process.poll() is None for process in processes.values()) == [False, True]
    local = osal.compare(out=tmp_path / "local", strategies=strategies, jobs=1, **options)
    assert not remote.failures
    assert untimed(remote.rounds) == untimed(local.rounds)


def test_dask_workers_share_the_embedding_with_the_same_result(photos, tiny_timm, scheduler, tmp_path, monkeypatch):
    """The workers keep the suite's cache, and this process gets its own, as on another machine."""
    settings = layered({"data": photos, "encoder": tiny_timm, "image_size": 48})
    plan = Plan(resolve(settings, (split := make_split(settings)).pool), split)
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "remote"))
    cluster.embed(plan, scheduler[0])
    remote = plan.recipe.preprocessor.inputs(split.pool)
    assert "network" not in vars(plan.recipe.preprocessor)
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "local"))
    np.testing.assert_allclose(remote, plan.recipe.preprocessor.inputs(split.pool), atol=1e-5)


def test_images_are_embedded_once_before_any_cell(photos, tiny_timm, tmp_path, monkeypatch, undrawn):
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "cache"))
    events, embed, play = [], Embedder._embed, workers.play
    monkeypatch.setattr(
        Embedder, "_embed", lambda self, part, keys: events.extend(["image"] * len(part)) or embed(self, part, keys)
    )
    monkeypatch.setattr(workers, "play", lambda *work: events.append("cell") or play(*work))
    options = {"data": photos, "encoder": "convnet", "budget": 5, "rounds": 1, "limits": False, "jobs": 1, **QUICK}
    with pytest.raises(OsalError, match="add --aux-encoder"):
        osal.compare(out=tmp_path / "out", strategies="random,neat", **options)
    osal.compare(out=tmp_path / "out", strategies="random,neat", seeds=2, aux_encoder=tiny_timm, **options)
    assert events == ["image"] * 144 + ["cell"] * 4
    assert (tmp_path / "out" / PAGE).read_text(encoding="utf-8").count("data:image/jpeg") == 2 * 5


def test_report_pairs_finished_runs_as_compare_does(options, tmp_path, undrawn):
    compared = osal.compare(out=tmp_path / "grid", strategies="margin,random", jobs=1, **options | {"seeds": 1})
    shared = {key: value for key, value in options.items() if key not in ("seeds", "limits")} | {"threads": 1}

    def run(name, **changes):
        return osal.run(out=tmp_path / name, **shared | {"strategy": "random", "learner": "plain"} | changes).folder

    margin = run("margin", strategy="margin")
    report = osal.report(margin, run("random"), out=tmp_path / "report")
    assert untimed(report.rounds) == untimed(compared.rounds)
    assert (tmp_path / "report/table.md").read_bytes() == (tmp_path / "grid/table.md").read_bytes()
    assert untimed(osal.report(tmp_path / "grid", margin, out=tmp_path / "report").rounds) == untimed(report.rounds)
    differing = {"budget": 11, "initial": 4, "known": 4, "rounds": 1, "training.lr": 0.1, "seed": 1, "detector": "msp"}
    for name, value in differing.items():
        with pytest.raises(OsalError, match="cannot pair"):
            osal.report(margin, run(name, **{name: value}), out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    for taken in (margin, tmp_path / "grid"):
        with pytest.raises(OsalError, match="not an empty folder"):
            osal.report(margin, out=taken)


def test_names_stay_text(options, tmp_path, osal_command):
    name = "=<b>_$x^%&|[red].py"
    (tmp_path / name).write_text(MINE)
    classes = [f"<script>{index}" for index in range(6)]
    np.savez(tmp_path / "<i>.npz", **dict(np.load(options["data"])) | {"classes": classes})
    flags = "--data", "<i>.npz", "--rounds", 1, "--seeds", 1, "--jobs", 1, "--out", "out"
    status, output, _ = osal_command("compare", "--strategies", f"{name},random", *flags)
    assert (status, name in output) == (0, True)
    html = (tmp_path / "out" / PAGE).read_text(encoding="utf-8")
    assert "&lt;script&gt;" in html
    assert not re.search("<script|<b>|<i>", html)
    assert (
        r"=\textless{}b\textgreater{}\_\$x\textasciicircum{}\%\&\textbar{}" in (tmp_path / "out/table.tex").read_text()
    )
    assert r"=\<b\>\_\$x^%\&\|\[red\].py" in (tmp_path / "out/table.md").read_text(encoding="utf-8")
    assert read_csv(tmp_path / "out/rounds.csv")[0]["strategy"] == f"'{name}"
