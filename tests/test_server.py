import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from projects import scene, shown_in, stored, write_answers

import osal


def batch_of(client):
    while (items := client.post("api/batch").json()["items"]) is None:
        time.sleep(0.05)
    return items


def answer(client, item, text, was=""):
    return client.post("api/answer", json={"answers": [{"key": item["key"], "answer": text, "was": was}]})


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False) as client:
        yield client


def test_nobody_else_gets_in(client, address, project):
    item, root = batch_of(client)[0], address.rsplit("/", 2)[0]
    assert address.startswith("http://127.0.0.1:")
    assert client.get(f"image/{item['key']}").headers["content-type"] == "image/jpeg"
    for path in ("/", "/wrong/", f"/image/{item['key']}", "/%C3%A9/api/state"):
        assert client.get(root + path).status_code == 403
    for headers in ({"host": "example.com"}, {"origin": "http://example.com"}, {"origin": "null"}):
        assert client.post("api/state", headers=headers).status_code == 403
    for path in ("image/00", "image/..%2F..%2Fosal.db", "..%2Fserver.py", f"image/{item['id']}"):
        assert client.get(path).status_code == 404
    for body in (b"{", b"[]", b'{"answers": [{"key": "zz"}]}'):
        assert client.post("api/answer", content=body).status_code == 400
    assert client.post("api/like_photo", content=b"no photo").status_code == 400
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]
    assert stored(project) == {}


def test_a_request_past_the_limit_is_refused_unread(address):
    url = urlsplit(address)
    with closing(HTTPConnection(url.netloc, timeout=10)) as connection:
        connection.request("POST", f"{url.path}api/like_photo", headers={"Content-Length": str(10**11)})
        assert connection.getresponse().status == 413


def test_a_file_that_changed_is_not_shown_in_the_image_s_place(client, project):
    item = batch_of(client)[0]
    scene(0, np.random.default_rng(9)).save(project.parent / "photos" / item["id"])
    assert client.get(f"image/{item['key']}?large").status_code == 404


def test_two_tabs_and_an_import_lose_nothing(client, project):
    with ThreadPoolExecutor(4) as threads:
        items, other_tab = threads.map(batch_of, [client, client])
        assert items == other_tab
        file = write_answers(project / "a.csv", [(each["id"], shown_in(each["id"])) for each in items[8:]])
        importing = threads.submit(osal.import_answers, project, file)
        replies = list(threads.map(lambda item: answer(client, item, shown_in(item["id"])), items[:8]))
    assert (importing.result().new, {reply.status_code for reply in replies}) == (len(items) - 8, {200})
    assert "elsewhere in the meantime" in answer(client, items[0], "skip").json()["error"]
    assert stored(project) == {each["id"]: shown_in(each["id"]) for each in items}
    assert not {each["id"] for each in batch_of(client)} & stored(project).keys()


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_saved_answers_survive_a_full_disk_and_a_kill(project):
    command = [sys.executable, "-m", "osal", "label", project, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False)
            first, second, third, *_ = batch_of(client)
            assert answer(client, first, "ant").is_success
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            assert "osal.db" in answer(client, second, "bee").json()["error"]
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert answer(client, third, "cat").is_success
        finally:
            server.send_signal(signal.SIGKILL)
    assert stored(project) == {first["id"]: "ant", third["id"]: "cat"}
