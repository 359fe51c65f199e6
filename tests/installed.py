"""What a new user does first, for an osal that is installed outside the checkout. .ci/wheel runs it."""

import json
import os
import subprocess
import sys
from importlib import resources
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import timm
from PIL import Image
from timm.models._hub import save_for_hf

import osal
from osal.config import named_configs, read_config

COMMAND = Path(sys.executable).with_name("osal")


def make_inputs():
    save_for_hf(timm.create_model("test_vit"), "encoder", safe_serialization=True)
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8)):
        (folder := Path("photos", "abc"[number % 3])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def main_job():
    subprocess.run([COMMAND, "run", "--strategy", "pal", "--budget", "500", "--out", "run"], check=True)
    subprocess.run([COMMAND, "report", "run", "--out", "report"], check=True)
    assert "</html>" in Path("report/report.html").read_text(encoding="utf-8")


def page():
    osal.init("project", "photos", "a,b", encoder="encoder", image_size=32)
    opener = build_opener(ProxyHandler({}))
    with subprocess.Popen([COMMAND, "label", "project", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            for name in ("", "page.js", "board.js", "search.js", "page.css", "icon.svg"):
                assert opener.open(address + name, timeout=60).read()
            assert json.load(opener.open(address + "api/state", b"{}"))["images"] == 60
        finally:
            server.terminate()


def configs():
    """Each with its own methods and network, on a few images for a few steps."""
    assert len(named_configs()) > 10
    small = {"data": "photos", "known": 2, "initial": 4, "budget": 4, "rounds": 1, "benchmark": "none"}
    small |= {"training": {"epochs": 1, "min_steps": 2, "batch_size": 4}, "detector": "energy"}
    for name in named_configs():
        stand_ins = {"aux_encoder": "encoder", "unlabeled": "photos"}
        stand_ins = {key: value for key, value in stand_ins.items() if key in read_config(name)}
        assert len(osal.run(name, **small, **stand_ins).rounds) == 2, name


if __name__ == "__main__":
    assert Path(osal.__file__).is_relative_to(sys.prefix) and resources.files(osal).joinpath("py.typed").is_file()
    os.environ["OSAL_CACHE"] = str(Path("cache").absolute())
    for step in (make_inputs, main_job, page, configs):
        step()
        print("ok", step.__name__, flush=True)
