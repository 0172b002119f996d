"""The `[web]` table: the operator's page."""

import ipaddress
import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator, model_validator

from coldloop.config.table import ConfigPath, Table

TOKEN_RULE = "16 to 256 letters, digits or punctuation marks. `openssl rand -hex 16` makes one."


def is_token(text: str) -> bool:
    return re.fullmatch(r"[!-~]{16,256}", text) is not None


class WebSettings(Table):
    #: "" for no page. Port 0 takes any free one.
    listen: str = "127.0.0.1:8734"
    #: Other names by which the page is reached, such as a proxy's.
    hosts: tuple[str, ...] = ()
    #: Without a token, the page is read-only.
    token: SecretStr | None = None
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

    @field_validator("token")
    @classmethod
    def _is_a_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not is_token(token.get_secret_value()):
            raise ValueError(f"should be {TOKEN_RULE}")
        return token

    @model_validator(mode="after")
    def _has_one_token(self) -> Self:
        if self.token is not None and self.token_file is not None:
            raise ValueError("has both token and token_file. Keep one.")
        return self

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
