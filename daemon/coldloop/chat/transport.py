"""An HTTP client that talks to the configured server alone, and reads only so much from it."""

from collections.abc import AsyncIterator

import httpx2

from coldloop.errors import Unavailable

#: About thirty times the longest reply that any prompt of ours asks for.
MAX_REPLY_BYTES = 256 * 1024


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise Unavailable(f"sent more than {MAX_REPLY_BYTES // 1024} KiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bound(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise Unavailable("sent a compressed reply, which could be of any size")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Bounded(response.stream)


def bounded_http_client() -> httpx2.AsyncClient:
    """Neither a redirect nor a proxy in the environment can send plant data elsewhere."""
    return httpx2.AsyncClient(
        headers={"accept-encoding": "identity"},
        event_hooks={"response": [_bound]},
        limits=httpx2.Limits(max_keepalive_connections=0),
        follow_redirects=False,
        trust_env=False,
        timeout=None,
    )
