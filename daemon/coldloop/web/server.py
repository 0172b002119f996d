"""The page's process."""

import os
import re

import uvicorn

from coldloop.child import Parent
from coldloop.config.web import WebSettings
from coldloop.errors import InputError
from coldloop.web.page import listener
from coldloop.web.routes import application

_MAX_CONNECTIONS = 200


def _token(web: WebSettings) -> str | None:
    place, token = web.token_env, os.environ.get(web.token_env) or None
    if web.token_file is not None:
        place = f"web.token_file ({web.token_file})"
        try:
            with web.token_file.open(encoding="utf-8-sig", errors="replace") as file:
                token = file.read(1000)
        except OSError as error:
            raise InputError(f"{place}: {error.strerror}. Check its path.") from None
    if token is not None and not re.fullmatch(r"\s*[!-~]{16,256}\s*", token):
        raise InputError(
            f"{place} should hold 16 to 256 letters, digits or punctuation marks. "
            "`openssl rand -hex 16` makes such a token."
        )
    return token and token.strip()


def main() -> None:
    parent = Parent()
    web, port, state_dir = parent.receive()
    with listener(web.address[0], port) as socket:
        try:
            token = _token(web)
        except InputError as error:
            token = None
            parent.send(f"The page is read-only. {error}")
        config = uvicorn.Config(
            application(web, token, state_dir),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MAX_CONNECTIONS,
        )
        os.nice(5)  # Where cores are short, the tick goes first.
        uvicorn.Server(config).run([socket])


if __name__ == "__main__":
    main()
