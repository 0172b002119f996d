"""The page's addresses. The journal is opened for each request: a reader that stays would keep
its write-ahead log growing."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import prometheus_client
from anyio import CapacityLimiter, to_thread
from pydantic import Field
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from coldloop import admin
from coldloop.config.table import Table, parse_table
from coldloop.control.record import TickRecord
from coldloop.errors import ColdloopError, InputError
from coldloop.explain import Unit, Units
from coldloop.journal import moments
from coldloop.journal.reader import Reader
from coldloop.service.history import alarm_rows, audit_rows
from coldloop.web.access import OwnSiteOnly
from coldloop.web.charts import trend_view
from coldloop.web.feed import Feed, Filter
from coldloop.web.live import Daemon
from coldloop.web.orders import Orders, refusal
from coldloop.web.page import Setup
from coldloop.web.present import present
from coldloop.web.prometheus import Snapshot
from coldloop.web.saving import Saving
from coldloop.web.tokens import Tokens
from coldloop.web.view import cdu_index, tick_view

_STATIC = Path(__file__).with_name("static")
_HISTORY_ROWS = 200

_Epoch = Annotated[float, Field(ge=0, le=1e11)]


class _Query(Table):
    """All that the page may ask with. Each route reads what it needs."""

    unit: Unit | None = None
    cdu: Annotated[str, Field(max_length=200)] = ""
    tick: Annotated[int, Field(ge=0, lt=2**62)] | None = None
    time: _Epoch | None = None
    since: _Epoch | None = None
    until: _Epoch | None = None
    filter: Filter = "all"
    step: Literal["earlier", "later"] | None = None
    text: Annotated[str, Field(max_length=200)] | None = None
    zone: Annotated[str, Field(max_length=100)] | None = None
    of: Literal["alarms", "audit"] = "alarms"

    @property
    def is_past(self) -> bool:
        return self.tick is not None or self.time is not None


class _NotThere(ColdloopError):
    pass


def application(setup: Setup, tokens: Tokens) -> ASGIApp:
    api, orders = _Api(setup, tokens), Orders(tokens, setup.state_dir)
    # Threads of their own, so that a slow disk holds up neither monitoring nor the present.
    live, journal, slow = CapacityLimiter(8), CapacityLimiter(4), CapacityLimiter(2)

    def route(name: str, answer: Callable[[_Query, Units], Any], threads: CapacityLimiter) -> Route:
        async def endpoint(request: Request) -> Response:
            query = parse_table(_Query, dict(request.query_params))
            units = Units(query.unit or setup.web.unit)
            pool = journal if query.is_past else threads
            return await to_thread.run_sync(lambda: _json(answer(query, units)), limiter=pool)

        return Route(f"/api/{name}", endpoint)

    async def command(request: Request) -> Response:
        return _json(*await orders.give(request))

    app = Starlette(
        routes=[
            Route("/healthz", api.healthz),
            Route("/metrics", api.metrics),
            Route("/api/command", command, methods=["POST"]),
            route("status", api.status, live),
            route("tick", api.tick, live),
            route("trend", api.trend, journal),
            route("feed", api.feed, journal),
            route("seek", api.seek, journal),
            route("history", api.history, journal),
            route("saving", api.saving, slow),
            route("controllers", api.controllers, slow),
            Route("/plotly.min.js", lambda request: FileResponse(_plotly())),
            Mount("/", StaticFiles(directory=_STATIC, html=True)),
        ],
        exception_handlers={ColdloopError: _failure},
    )
    return OwnSiteOnly(app, setup.web.hosts)


def _plotly() -> Path:
    """Found without importing plotly, which this process has no other use for."""
    spec = importlib.util.find_spec("plotly")
    assert spec is not None
    return Path(str(spec.origin)).with_name("package_data") / "plotly.min.js"


def _json(document: Any, status: int = 200) -> Response:
    body = to_json(document, inf_nan_mode="null", fallback=lambda array: array.tolist())
    return Response(body, status, media_type="application/json")


def _failure(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, _NotThere) else 400 if isinstance(error, InputError) else 503
    return _json(*refusal(str(error), status))


def _found(record: TickRecord | None, otherwise: str) -> TickRecord:
    if record is None:
        raise _NotThere(otherwise)
    return record


class _Api:
    def __init__(self, setup: Setup, tokens: Tokens) -> None:
        self._setup, self._tokens, self._state_dir = setup, tokens, setup.state_dir
        self._daemon, self._feed = Daemon(setup.state_dir), Feed()
        self._saving = Saving(setup.state_dir)

    def healthz(self, request: Request) -> Response:
        problem = self._daemon.live().problem
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    def metrics(self, request: Request) -> Response:
        text = prometheus_client.generate_latest(Snapshot(self._daemon.live()))
        return Response(text, media_type="text/plain; version=0.0.4")

    def status(self, query: _Query, units: Units) -> Any:
        return present(self._daemon.live(), units) | {
            "unit": self._setup.web.unit,
            "zone": self._setup.timezone,
            "read_only": not self._tokens.people(),
        }

    def tick(self, query: _Query, units: Units) -> Any:
        record = self._moment(query)
        return tick_view(record, self._setup.model, units, cdu_index(record, query.cdu))

    def trend(self, query: _Query, units: Units) -> Any:
        if query.since is None or query.until is None:
            raise InputError("A trend needs `since` and `until`, in seconds since the epoch.")
        record = self._moment(query)
        cdu = cdu_index(record, query.cdu)
        with Reader(self._state_dir) as reader:
            return trend_view(reader, record.rules, query.since, query.until, cdu, units)

    def feed(self, query: _Query, units: Units) -> Any:
        with Reader(self._state_dir) as reader:
            return self._feed.entries(reader, self._moment(query), query.filter, units)

    def seek(self, query: _Query, units: Units) -> Any:
        """The tick that `coldloop why` would take a text for, or the next one to a moment."""
        with Reader(self._state_dir) as reader:
            if query.step is None:
                try:
                    reader.zone = ZoneInfo(query.zone) if query.zone else reader.zone
                except (KeyError, ValueError, OSError):
                    raise InputError("That time zone is not known. Set site.timezone.") from None
                return {"tick": moments.find(reader, query.text).tick}
            earlier = query.step == "earlier"
            if query.tick is not None:
                record = (reader.before if earlier else reader.after)(query.tick)
            else:
                record = (reader.last_before if earlier else reader.first_after)(query.time or 0)
        return {"tick": _found(record, f"The journal holds nothing {query.step}.").tick}

    def history(self, query: _Query, units: Units) -> Any:
        read = alarm_rows if query.of == "alarms" else audit_rows
        rows = read(self._state_dir, limit=_HISTORY_ROWS + 1)
        return {
            "rows": [row | {"text": units.restate(row["text"])} for row in rows[:_HISTORY_ROWS]],
            "more": len(rows) > _HISTORY_ROWS,
        }

    def saving(self, query: _Query, units: Units) -> Any:
        return self._saving.so_far()

    def controllers(self, query: _Query, units: Units) -> Any:
        reply = admin.ask(self._state_dir, {"action": "controllers"}, 60)
        if not reply["ok"]:
            raise ColdloopError(reply["message"])
        return [row["name"] for row in reply["controllers"] if not row["error"]]

    def _moment(self, query: _Query) -> TickRecord:
        if not query.is_past:
            live = self._daemon.live()
            return _found(live.record, live.problem)
        with Reader(self._state_dir) as reader:
            by_tick = query.tick is not None
            record = reader.at_tick(query.tick or 0) if by_tick else reader.at_time(query.time or 0)
        return _found(
            record,
            "The journal holds no tick for it: the daemon was not running, or it is too old.",
        )
