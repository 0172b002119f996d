"""Orders over HTTP. Only the token is checked here: the daemon judges the order itself."""

import contextlib
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter, to_thread
from pydantic_core import from_json
from starlette.requests import Request

from coldloop import admin
from coldloop.errors import ColdloopError
from coldloop.web.tokens import Tokens, bearer

_MAX_BODY_BYTES = 4096
#: A swap answers only once the candidate has started and proved itself.
_PATIENCE_S = 600.0

Reply = tuple[dict[str, Any], int]


def refusal(message: str, status: int) -> Reply:
    return {"ok": False, "message": message}, status


class Orders:
    def __init__(self, tokens: Tokens, state_dir: Path) -> None:
        self._tokens, self._state_dir = tokens, state_dir
        # Threads of their own, so that neither slow orders nor wrong tokens hold up a pause.
        self._giving, self._reporting = CapacityLimiter(32), CapacityLimiter(1)

    async def give(self, request: Request) -> Reply:
        people = await to_thread.run_sync(self._tokens.people)
        if not people:
            message = "The page is read-only. Set web.token_file to allow orders."
            return await self._refuse(request, "", message, 403)
        user = bearer(people, request.headers.get("authorization", ""))
        if user is None:
            return await self._refuse(request, "", "The token is wrong.", 401)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_BODY_BYTES:
                message = f"An order is at most {_MAX_BODY_BYTES} bytes."
                return await self._refuse(request, user, message, 413)
        try:
            order = from_json(body, allow_inf_nan=False)
        except ValueError:
            order = None
        if not isinstance(order, dict):
            message = 'An order is JSON, as in {"action": "pause"}.'
            return await self._refuse(request, user, message, 400)
        if order.get("action") not in list(admin.ACTIONS):
            message = f"The action must be one of: {', '.join(admin.ACTIONS)}."
            return await self._refuse(request, user, message, 400)
        order |= {"channel": "page", "user": user}
        reply = await to_thread.run_sync(
            admin.ask, self._state_dir, order, _PATIENCE_S, limiter=self._giving
        )
        return reply, 200 if reply["ok"] else 400 if reply.get("invalid") else 409

    async def _refuse(self, request: Request, user: str, message: str, status: int) -> Reply:
        """The daemon bounds how many it records. A flood does not even reach it."""
        if self._reporting.statistics().tasks_waiting < 4:
            source = f" It came from {request.client.host}." if request.client else ""
            report = {"action": "refused", "channel": "page", "user": user}
            report["reason"] = message + source
            with contextlib.suppress(ColdloopError):
                await to_thread.run_sync(
                    admin.ask, self._state_dir, report, 2.0, limiter=self._reporting
                )
        return refusal(message, status)
