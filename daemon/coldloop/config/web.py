"""The `[web]` table: the operator's page."""

import ipaddress
import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from coldloop.config.table import ConfigPath, Table


class WebSettings(Table):
    #: "" for no page. Port 0 takes any free one.
    listen: str = "127.0.0.1:8734"
    #: Other names by which the page is reached, such as a proxy's.
    hosts: tuple[str, ...] = ()
    #: Where the token is: in the file if one is named, or else in this variable. Without a token,
    #: the page is read-only.
    token_env: str = "COLDLOOP_WEB_TOKEN"
    token_file: ConfigPath | None = None
    #: What a browser shows until its user chooses.
    unit: Literal["C", "F"] = "C"

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        if listen:
            _address(listen)
        return listen

    @field_validator("hosts")
    @classmethod
    def _are_names(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[\w.-]{1,253}", host) for host in hosts):
            raise ValueError('should be bare names, as in ["cooling.example.org"], with no port.')
        return tuple(host.lower() for host in hosts)

    @property
    def address(self) -> tuple[str, int]:
        return _address(self.listen)


def _address(listen: str) -> tuple[str, int]:
    """No name is looked up, since that could hold up the loop."""
    try:
        url = urlsplit(f"//{listen}")
        host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
        if url.port is None or url.netloc != listen:
            raise ValueError
        return str(ipaddress.ip_address(host or "")), url.port
    except ValueError:
        raise ValueError(
            'is not an IP address and a port. Write "127.0.0.1:8734", or "" for no page.'
        ) from None
