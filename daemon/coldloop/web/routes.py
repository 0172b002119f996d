"""The page's addresses. The journal is opened for each request: a reader that stays would keep
its write-ahead log growing."""

import contextlib
import hmac
import importlib.util
from pathlib import Path
from typing import Annotated, Any, Literal

import prometheus_client
from pydantic import Field
from pydantic_core import from_json, to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from coldloop import admin
from coldloop.config.table import Table, parse_table
from coldloop.config.web import WebSettings
from coldloop.errors import ColdloopError, InputError
from coldloop.journal.reader import Reader
from coldloop.web.access import OwnSiteOnly
from coldloop.web.daemon import Daemon
from coldloop.web.feed import Feed
from coldloop.web.prometheus import Snapshot
from coldloop.web.view import tick_view

_STATIC = Path(__file__).with_name("static")
_TREND_POINTS = 600
_MAX_BODY_BYTES = 4096
#: A swap answers only once the candidate has started and proved itself.
_COMMAND_PATIENCE_S = 600.0

_Epoch = Annotated[float, Field(ge=0, le=1e11)]


class _Moment(Table):
    tick: Annotated[int, Field(ge=0, le=2**62)] | None = None
    time: _Epoch | None = None
    cdu: str = ""


class _Span(Table):
    since: _Epoch
    until: _Epoch


class _Order(Table):
    action: Literal["pause", "resume", "swap"]
    controller: str | None = None


def application(web: WebSettings, token: str | None, state_dir: Path) -> ASGIApp:
    routes = _Routes(web, token, state_dir)
    app = Starlette(
        routes=[
            Route("/healthz", routes.healthz),
            Route("/metrics", routes.metrics),
            Route("/api/status", routes.status),
            Route("/api/tick", routes.tick),
            Route("/api/trend", routes.trend),
            Route("/api/feed", routes.feed),
            Route("/api/command", routes.command, methods=["POST"]),
            Route("/plotly.min.js", lambda request: FileResponse(_plotly())),
            Mount("/", StaticFiles(directory=_STATIC, html=True)),
        ],
        exception_handlers={ColdloopError: _failure},
    )
    return OwnSiteOnly(app, web.hosts)


def _plotly() -> Path:
    """Found without importing plotly, which this process has no other use for."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None
    return Path(str(spec.origin)).with_name("package_data") / "plotly.min.js"


def _json(document: Any, status: int = 200) -> Response:
    body = to_json(document, inf_nan_mode="null", fallback=lambda array: array.tolist())
    return Response(body, status, media_type="application/json")


def _refusal(message: str, status: int) -> Response:
    return _json({"ok": False, "message": message}, status)


def _failure(request: Request, error: Exception) -> Response:
    return _refusal(str(error), 400 if isinstance(error, InputError) else 503)


class _Routes:
    def __init__(self, web: WebSettings, token: str | None, state_dir: Path) -> None:
        self._unit, self._token, self._state_dir = web.unit, token, state_dir
        self._daemon, self._feed = Daemon(state_dir), Feed()

    def healthz(self, request: Request) -> Response:
        problem = self._daemon.health().problem
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    def metrics(self, request: Request) -> Response:
        record = None
        # A journal that cannot be read must not hide the daemon's alarm about it.
        with contextlib.suppress(ColdloopError), Reader(self._state_dir) as reader:
            record = reader.latest()
        text = prometheus_client.generate_latest(Snapshot(self._daemon.health(), record))
        return Response(text, media_type="text/plain; version=0.0.4")

    def status(self, request: Request) -> Response:
        health = self._daemon.health()
        return _json(
            {
                "status": health.status,
                "problem": health.problem,
                "unit": self._unit,
                "read_only": self._token is None,
            }
        )

    def tick(self, request: Request) -> Response:
        moment = parse_table(_Moment, dict(request.query_params))
        with Reader(self._state_dir) as reader:
            if moment.tick is not None:
                record = reader.at_tick(moment.tick)
            else:
                record = reader.latest() if moment.time is None else reader.at_time(moment.time)
        if record is None:
            return _refusal("The journal holds no tick for that moment.", 404)
        return _json(tick_view(record, moment.cdu))

    def trend(self, request: Request) -> Response:
        span = parse_table(_Span, dict(request.query_params))
        with Reader(self._state_dir) as reader:
            return _json(reader.trend(span.since, span.until, _TREND_POINTS))

    def feed(self, request: Request) -> Response:
        with Reader(self._state_dir) as reader:
            return _json(self._feed.entries(reader))

    async def command(self, request: Request) -> Response:
        if self._token is None:
            return _refusal("The page is read-only. Set web.token_file to allow commands.", 403)
        given = request.headers.get("authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
            return _refusal("The token is wrong.", 401)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_BODY_BYTES:
                return _refusal(f"A command is at most {_MAX_BODY_BYTES} bytes.", 413)
        try:
            order = parse_table(_Order, from_json(body)).model_dump(exclude_none=True)
        except ValueError:
            return _refusal('A command is JSON, as in {"action": "pause"}.', 400)
        reply = await run_in_threadpool(
            admin.ask, self._state_dir, order | {"by": "the page"}, _COMMAND_PATIENCE_S
        )
        return _json(reply, 200 if reply["ok"] else 409)
