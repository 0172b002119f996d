"""Which daemon may write to a plant. A pure state machine: beats and times in, beats out.

Every daemon sends numbered beats on one topic, and some of them are claims. A daemon holds the
plant for `hold_s` from when it sent a claim, provided that it heard back both that claim and the
next, and that it had heard no other's claim since `expire_s` before it sent the first.

It assumes that:

- the broker queues a client's message for every subscriber before it queues that client's next,
  and loses none for a subscriber that it goes on serving. So of two daemons that claim at once,
  at least one hears the other before its own second claim comes back;
- the daemons' clocks run at the same rate, and on through a stall. They need not agree;
- a write arrives within `expire_s - hold_s`, or never.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

_MAX_PEERS = 16


class Timing(NamedTuple):
    beat_s: float
    #: How long a daemon listens before it claims.
    listen_s: float
    hold_s: float
    expire_s: float


PAIR = Timing(beat_s=0.25, listen_s=3.0, hold_s=2.5, expire_s=3.0)
#: Nothing takes over from a lone daemon by itself, so it may hold on through a stall.
ALONE = Timing(beat_s=1.0, listen_s=1.0, hold_s=math.inf, expire_s=6.0)


class Rank(NamedTuple):
    """The lowest wins: control before shadow, then the holder, then the last holder or older."""

    shadow: bool
    waiting: bool
    started: float
    id: str


class Beat(NamedTuple):
    rank: Rank
    number: int
    claims: bool


class _Sent(NamedTuple):
    at_s: float
    claims: bool


@dataclass
class Lease:
    timing: Timing
    shadow: bool
    started: float
    id: str
    #: Each other daemon's last beat, and when that was heard.
    peers: dict[str, tuple[Beat, float]] = field(default_factory=dict)
    #: When a beat of ours last came back, on this connection.
    echoed_s: float = -math.inf
    _until_s: float = -math.inf
    _listened_s: float = math.inf
    _number: int = 0
    _sent: dict[int, _Sent] = field(default_factory=dict)
    _last: tuple[int, _Sent] | None = None

    def holds(self, now_s: float) -> bool:
        return now_s < self._until_s

    def is_listening(self, now_s: float) -> bool:
        return now_s < self._listened_s

    def rank(self, now_s: float) -> Rank:
        return Rank(self.shadow, not self.holds(now_s), self.started, self.id)

    def claimant(self, now_s: float) -> Beat | None:
        """The strongest other daemon whose claim stands."""
        since_s = now_s - self.timing.expire_s
        live = (beat for beat, at_s in self.peers.values() if beat.claims and at_s > since_s)
        return min(live, default=None)

    def restart(self) -> None:
        """The connection is new, or gone."""
        self._withdraw()
        self._sent.clear()
        self.echoed_s, self._listened_s, self._last = -math.inf, math.inf, None

    def beat(self, now_s: float, *, willing: bool = True) -> Beat:
        """The next one to send. One that is no claim gives up the plant as it is made."""
        rival = self.claimant(now_s)
        claims = (
            willing
            and not self.is_listening(now_s)
            # One that cannot hear must not keep out one that can.
            and now_s - self.echoed_s < self.timing.hold_s
            and (rival is None or self.rank(now_s) < rival.rank)
        )
        if not claims:
            self._withdraw()
        self._number += 1
        self._sent[self._number] = _Sent(now_s, claims)
        self._sent.pop(self._number - 100, None)
        return Beat(self.rank(now_s), self._number, claims)

    def hear(self, beat: Beat, now_s: float) -> bool:
        """True if the next beat should be sent at once."""
        if beat.rank.id == self.id:
            return self._hear_back(beat.number, now_s)
        known = self.peers.get(beat.rank.id)
        if known and beat.number < known[0].number:  # From a connection that it has left.
            return False
        self.peers[beat.rank.id] = beat, now_s
        if len(self.peers) > _MAX_PEERS:
            del self.peers[min(self.peers, key=lambda name: self.peers[name][1])]
        if beat.claims and beat.rank < self.rank(now_s):
            claimed = any(sent.claims for sent in self._sent.values()) or self.holds(now_s)
            self._withdraw()
            return claimed
        return known is None or known[0].claims != beat.claims

    def _hear_back(self, number: int, now_s: float) -> bool:
        if (sent := self._sent.pop(number, None)) is None:
            return False
        last, self._last, before_s, self.echoed_s = self._last, (number, sent), self.echoed_s, now_s
        if last is None or last[0] != number - 1 or now_s - before_s > self.timing.hold_s:
            # Where beats of ours were missed, another's claims may have been too.
            self._listened_s = now_s + self.timing.listen_s
            return now_s >= self._listened_s
        first = last[1]
        if first.claims and sent.claims and first.at_s >= self._listened_s:
            if self.claimant(first.at_s) is None:
                self._until_s = max(self._until_s, first.at_s + self.timing.hold_s)
                # So that no late claim of the last holder's can outrank this one.
                others = (beat.rank.started - 1 for beat, _ in self.peers.values())
                self.started = min([self.started, *others])
            return False
        return sent.claims and not self.holds(now_s)

    def _withdraw(self) -> None:
        """No claim that is still on its way can count now."""
        self._until_s = -math.inf
        self._sent = {number: _Sent(sent.at_s, False) for number, sent in self._sent.items()}
        self._last = self._last and (self._last[0], _Sent(self._last[1].at_s, False))
