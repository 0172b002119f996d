"""Accounts of ticks, written by a language model and checked against the record."""

from coldloop.narration.author import Account
from coldloop.narration.background import Narrator
from coldloop.narration.request import account

__all__ = ["Account", "Narrator", "account"]
