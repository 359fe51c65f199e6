"""What goes wrong around a command. benchmarks/kills.py adds kills at random moments."""

import itertools
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from subprocess import PIPE

import numpy as np
import psutil
import pytest
import torch
from conftest import QUICK, write_images
from helpers import make_view, problem, read_csv, reveal
from PIL import Image
from projects import WANTED, stored, write_answers

import osal
from osal import OsalError, registry
from osal.data import readers
from osal.errors import Unreadable
from osal.models.devices import in_batches
from osal.models.encoder import find_encoder
from osal.storage.cache import Cache
from osal.utils.files import LARGEST_TEXT, cache_folder

CPU = torch.device("cpu")


def started(*arguments):
    command = [sys.executable, "-m", "osal", *map(str, arguments)]
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    process = subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, inherited)
    return process


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def full_disk(room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill"])
def test_a_stopped_comparison_leaves_no_traceback_and_no_worker(stop, embeddings, tmp_path):
    process = started("compare", "--data", embeddings, "--seeds", 30, "--jobs", 2, "--out", tmp_path)
    wait_for(lambda: any(tmp_path.glob("cells/[!.]*.json")))
    workers = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT) if stop == "Ctrl-C" else process.kill()
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == (130 if stop == "Ctrl-C" else -signal.SIGKILL)
    wait_for(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in workers))


@pytest.mark.parametrize("room", [1000, 40_000])
def test_a_run_goes_on_after_a_full_disk(room, embeddings, tmp_path):
    options = {"data": embeddings, "rounds": 2, "budget": 20}
    with pytest.raises(OsalError, match=r"cannot (write|use) .*(may be full|too large)"), full_disk(room):
        osal.run(out=tmp_path / "full", **options)
    again = osal.resume(tmp_path / "full") if room > 1000 else osal.run(out=tmp_path / "full", **options)
    unbroken = osal.run(out=tmp_path / "unbroken", **options)
    assert read_csv(again.folder / "queries.csv") == read_csv(unbroken.folder / "queries.csv")


@pytest.mark.parametrize("damage", ["header", "middle", "cut", "unwritable"])
def test_a_damaged_cache_costs_only_time(damage, photos, tiny_timm, tmp_path, monkeypatch):
    def embedded():
        return find_encoder(str(tiny_timm)).open(32, 0, CPU).inputs(readers.read_all(str(photos / "test")))

    monkeypatch.setenv("OSAL_CACHE", str(tmp_path))
    expected = embedded()
    for path in cache_folder("kept").iterdir():
        content = bytearray(path.read_bytes())
        if damage == "middle":
            content[5000::97] = bytes(len(content[5000::97]))
        path.write_bytes({"header": b"junk" + content, "cut": content[:6000]}.get(damage, content))
    if damage == "unwritable":
        monkeypatch.setenv("OSAL_CACHE", str(path / "below a file"))
    for _ in range(2):
        torch.testing.assert_close(embedded(), expected, atol=0.02, rtol=0)


def test_an_image_that_changes_while_it_is_embedded_does_not_spoil_the_cache(tiny_timm, tmp_path):
    write_images(tmp_path, 3, 77, ["ant"])
    samples, embedder = readers.read_all(str(tmp_path)), find_encoder(str(tiny_timm)).open(32, 0, CPU)
    digests = samples.digests
    Image.new("RGB", (16, 16)).save(tmp_path / "ant/1.png")
    with pytest.raises(Unreadable, match=r"1\.png: it changed"):
        embedder.inputs(samples)
    assert not embedder.cache.get(digests)


def test_cached_images_need_no_model_and_others_name_the_failed_download(photos, tiny_timm, monkeypatch):
    def offline(*_, **__):
        raise OSError("no route to the hub")

    known, new = (readers.read_all(str(photos / "test" / name)) for name in ("ant", "bee"))
    expected = find_encoder(str(tiny_timm)).open(80, 0, CPU).inputs(known)
    monkeypatch.setattr("timm.create_model", offline)
    embedder = find_encoder(str(tiny_timm)).open(80, 0, CPU)
    assert torch.equal(embedder.inputs(known), expected)
    with pytest.raises(OsalError, match=r"cannot load the encoder .*no route"):
        embedder.inputs(new)


def test_weights_that_changed_under_their_name_are_not_mixed_with_the_old(photos, monkeypatch):
    import timm

    create = timm.create_model
    seeds = itertools.count()

    def with_other_weights(name, **options):
        torch.manual_seed(next(seeds))
        return create(name, **options | {"pretrained": False})

    monkeypatch.setattr("timm.create_model", with_other_weights)
    with pytest.raises(OsalError, match="have changed since"):
        find_encoder("test_vit").open(32, 0, CPU).inputs(readers.read_all(str(photos / "test/ant")))


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("learner", name) for name in ("plain", "oe", "udg", "proser", "godin", "ova", "e2oal")),
        *(("strategy", name) for name in ("pal", "lfosa", "eoal", "bual", "eaoa", "e2oal")),
    ],
)
def test_a_nan_loss_is_named(kind, name):
    inputs, truth = problem()
    view = make_view(inputs, reveal(truth, 5, 10), 5, lr=1e30)
    method, task = registry.create(kind, name), view.task
    with pytest.raises(OsalError, match="training diverged"):
        if kind == "learner":
            method.fit(type(task)(**vars(task) | {"blueprint": task.blueprint.with_hidden_layer()}))
        else:
            method.propose(view)


def test_batches_shrink_until_they_fit_in_memory():
    def double(batch):
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        return 2 * batch

    assert in_batches(double, torch.arange(100), 32, CPU).tolist() == list(range(0, 200, 2))


def test_an_interrupted_init_is_finished_by_the_same_call(project, tiny_timm, tmp_path, monkeypatch):
    labels = write_answers(tmp_path / "labels.csv", [("day 0/ant-0.png", "ant")])
    call = {"data": project.parent / "photos", "classes": WANTED, "encoder": tiny_timm, "image_size": 32}
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr("osal.project.managing.import_answers", lambda *_, **__: sys.exit())
        osal.init(tmp_path / "new", labels=labels, **call)
    assert osal.init(tmp_path / "new", labels=labels, **call).images == 120
    with pytest.raises(OsalError, match="no file"):
        osal.init(tmp_path / "new", labels=tmp_path / "misspelt.csv", **call)
    assert stored(tmp_path / "new") == {"day 0/ant-0.png": "ant"}


@pytest.mark.parametrize("name", ["list.csv", "list.txt", "config.yaml", "answers.json", "answers.xml"])
def test_a_text_file_past_the_limit_is_refused_unread(name, project, osal_command, tmp_path):
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, 100 * LARGEST_TEXT)
    command = {"list": ("run", "--data"), "config": ("run", "--config"), "answers": ("import", project)}
    code, _, error = osal_command(*command[name.partition(".")[0]], name)
    assert (code, "over the limit" in error) == (1, True)


def test_piped_output_is_plain_text_in_any_encoding(tmp_path):
    np.savez(tmp_path / "猫.npz", train_embeddings=problem()[0], train_labels=problem()[1])
    arguments = "run", "--data", "猫.npz", "--rounds", "1", *(f"--set={key}={value}" for key, value in QUICK.items())
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [sys.executable, "-m", "osal", *arguments], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u732b.npz" in done.stdout and b"\x1b" not in done.stdout and b"\r" not in done.stdout


def test_the_cache_keeps_more_keys_than_one_query_takes():
    values = {number.to_bytes(2): bytes([number % 256]) for number in range(2500)}
    Cache("many").put(values)
    assert Cache("many").get([*values, b"absent"]) == values
