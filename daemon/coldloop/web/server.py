"""The page's process."""

import os

import uvicorn

from coldloop.child import Parent
from coldloop.config.web import TOKEN_RULE, WebSettings, is_token
from coldloop.errors import InputError
from coldloop.web.page import listener
from coldloop.web.routes import application

_MAX_CONNECTIONS = 200


def _token(web: WebSettings) -> str | None:
    if web.token_file is None:
        return None if web.token is None else web.token.get_secret_value()
    try:
        with web.token_file.open(encoding="utf-8-sig", errors="replace") as file:
            token = file.read(1000).strip()
    except OSError as error:
        raise InputError(f"{web.token_file}: {error.strerror}. Check its path.") from None
    if not is_token(token):
        raise InputError(f"{web.token_file} should hold {TOKEN_RULE}")
    return token


def main() -> None:
    parent = Parent()
    web, port, state_dir = parent.receive()
    with listener(web.address[0], port) as socket:
        try:
            token = _token(web)
        except InputError as error:
            token = None
            parent.send(f"The page is read-only, since web.token_file will not do. {error}")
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
