"""Accounts in which a language model chooses and joins facts that Coldloop made from the record."""

from coldloop.tools.narration.author import Account
from coldloop.tools.narration.background import Narrator
from coldloop.tools.narration.facts import Facts, facts_of_span, facts_of_tick
from coldloop.tools.narration.request import account

__all__ = ["Account", "Facts", "Narrator", "account", "facts_of_span", "facts_of_tick"]
