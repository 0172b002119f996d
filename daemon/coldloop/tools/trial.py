"""The schedule of a randomised trial: whose turn it is, from the seed and the time alone.

Nothing is stored, so a restarted daemon and a standby agree, and nobody can pick a block's owner
after seeing its weather.
"""

import hashlib
from typing import NamedTuple

from coldloop.config.trial import TrialSettings


class Block(NamedTuple):
    #: Counted from the Unix epoch.
    number: int
    is_bms: bool
    #: When it ends, in seconds since the epoch.
    until: float


def block_at(trial: TrialSettings, time: float) -> Block:
    number = int(time // trial.block_s)
    return Block(number, is_bms(trial, number), (number + 1) * trial.block_s)


def is_bms(trial: TrialSettings, number: int) -> bool:
    """With a share of one in n, the BMS has one of n neighbouring blocks, and each time of day
    once in n days. Blocks that do not divide a day drift through its hours by themselves.
    """
    n = round(1 / trial.bms_share)
    per_day = 86_400 / trial.block_s
    day, slot = divmod(number, int(per_day) if per_day.is_integer() else 1)
    (cycle, turn), (group, place) = divmod(day, n), divmod(slot, n)

    def draw(candidate: int) -> bytes:
        return hashlib.sha256(f"{trial.seed} {cycle} {group} {candidate}".encode()).digest()

    return sorted(range(n), key=draw)[place] == turn
