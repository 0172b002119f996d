"""The page's process."""

import os

import uvicorn

from coldloop.child import Parent
from coldloop.web.connections import Connection
from coldloop.web.page import Setup, listener
from coldloop.web.routes import application
from coldloop.web.tokens import Tokens


def main() -> None:
    parent = Parent()
    setup: Setup = parent.receive()
    with listener(setup.web.address[0], setup.port) as socket:
        tokens = Tokens(setup.web, parent.send)
        tokens.people()  # So that a mistake is told at the start, and not at the first order.
        config = uvicorn.Config(
            application(setup, tokens),
            http=Connection,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
        )
        os.nice(5)  # Where cores are short, the tick goes first.
        uvicorn.Server(config).run([socket])


if __name__ == "__main__":
    main()
