"""`osal label`: the page's server, which lets in nobody but the holder of its address."""

import json
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from osal.errors import OsalError
from osal.project.folder import ProjectFolder
from osal.project.web.api import Api
from osal.project.web.worker import LARGE, BatchWorker
from osal.utils.calls import public

LARGEST_REQUEST = 100 * 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@public
def label(
    project: str | Path,
    *,
    budget: int = 48,
    port: int = 0,
    device: str = "auto",
    started: Callable[[str], object] = print,
) -> None:
    """Serve the labelling page on this machine, until Ctrl-C.

    Args:
        project: The project's folder.
        budget: The number of images in a batch.
        port: The port to serve on. 0 takes any free one.
        device: Where to compute.
        started: Is called with the page's address.

    Example:
        >>> osal.label("album", budget=24)  # doctest: +SKIP
    """
    if not 0 < budget <= 1000 or not 0 <= port < 2**16:
        raise OsalError(f"budget = {budget}, port = {port}: expected 1 to 1,000 images, and a port up to 65535")
    opened = ProjectFolder(project, device)
    token = secrets.token_urlsafe(24)
    if opened.settings.encoder == "embeddings":
        raise OsalError(f"{project} holds only embeddings, so there is nothing to show; use `osal query`")
    worker = BatchWorker(opened, budget)
    server = uvicorn.Server(uvicorn.Config(application(worker, token), log_level="warning", lifespan="off"))
    with socket.create_server(("127.0.0.1", port)) as listener, worker.working(), suppress(KeyboardInterrupt):
        started(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
        server.run([listener])


def application(worker: BatchWorker, token: str) -> Starlette:
    """The token is the first part of every path. A cookie would also go to any other server on this machine."""
    api = Api(worker)
    calls = {
        each.__name__: each
        for each in (api.state, api.batch, api.audit, api.answer, api.review, api.like, api.add_class)
    }

    async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
        host = request.headers.get("host", "")
        offered = request.scope["path"][1:].partition("/")[0]
        is_local = host.partition(":")[0] in ("127.0.0.1", "localhost")
        is_own = request.headers.get("origin", f"http://{host}") == f"http://{host}"
        if not (is_local and is_own and secrets.compare_digest(offered.encode(), token.encode())):
            return PlainTextResponse("Open the whole address that `osal label` printed.", 403)
        if request.method == "POST" and not 0 <= int(request.headers.get("content-length", -1)) <= LARGEST_REQUEST:
            return JSONResponse({"error": f"a request must state its size, at most {LARGEST_REQUEST >> 20} MB"}, 413)
        response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    async def call(request: Request) -> Response:
        name = request.path_params["name"]
        body = await request.body()
        try:
            if name == "like_photo":
                return JSONResponse(await run_in_threadpool(api.like_photo, body))
            if name not in calls:
                return JSONResponse({"error": "no such call"}, 404)
            return JSONResponse(await run_in_threadpool(calls[name], json.loads(body or "{}")))
        except (OsalError, OSError, json.JSONDecodeError, UnicodeError, RecursionError) as error:
            return JSONResponse({"error": str(error)}, 400)

    def image(request: Request) -> Response:
        try:
            key = bytes.fromhex(request.path_params["key"])
            content = worker.picture(key, LARGE) if "large" in request.query_params else worker.thumbnail(key)
        except (OsalError, ValueError):
            return PlainTextResponse("No such image.", 404)
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    routes = [
        Route("/api/{name}", call, methods=["POST"]),
        Route("/image/{key}", image),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], middleware=[Middleware(BaseHTTPMiddleware, guard)])
