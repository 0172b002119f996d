"""The daemons that share a prefix: the lease on the wire, rivals, and the other half of a pair."""

import asyncio
import contextlib
import json
import math
import os
import secrets
import socket
import time

import msgspec

from coldloop import Alarm, AlarmCode, ColdloopError
from coldloop.plant import Contact, Custody, Link, plain
from coldloop_plugins.mqtt import lease
from coldloop_plugins.mqtt.client import TIMEOUT_S, BrokerError
from coldloop_plugins.mqtt.connection import Connection, Message, Session, topic_advice
from coldloop_plugins.mqtt.pointmap import TopicMap

_FENCE_S = 0.5
_HANDOVER_S = 3.0
_SHARE_S = 1.0
#: However many others speak, we answer no more often.
_LEAST_GAP_S = 0.005


class Note(msgspec.Struct, kw_only=True):
    """A beat as it is published. The defaults are for a daemon of 0.1.0, which only claims."""

    format: int = 1
    rank: tuple[bool, bool, float, str]
    who: str = ""
    number: int = 0
    claims: bool = True
    leaving: bool = False
    # The rest is for a pair.
    standby: bool = False
    client_id: str = ""
    #: It has only just connected, and may not claim yet.
    listening: bool = False
    #: How many CDUs it has, or could take; and why no more.
    ready: int = 0
    unfit: str = ""
    #: The controller in charge, and what is wrong with it.
    controller: str = ""
    fault: str = ""
    #: It has written, and not released.
    writing: bool = False
    #: When its orders last changed.
    changed: float = 0.0


class Owner:
    """Its times are real, whatever the loop's clock."""

    def __init__(self, points: TopicMap, link: Link) -> None:
        self._plant, self._link = points.plant, link
        self.topic, self.orders_topic = points.own_topic("owner"), points.own_topic("orders")
        timing = lease.PAIR if self._plant.standby else lease.ALONE
        self._lease = lease.Lease(timing, self._plant.is_shadow, time.time(), secrets.token_hex(8))
        self._who = f"process {os.getpid()} on {socket.gethostname()}"
        self._notes: dict[str, Note] = {}
        self._due = asyncio.Event()
        self._began_s, self._connected_s = time.monotonic(), math.inf
        self._abstain_s = self._shared_s = -math.inf
        self._shared: object = None
        #: The holder's client id, until it has given the plant up or been thrown off the broker.
        self._to_fence = ""
        #: Set by the plant in each tick.
        self.ready, self.unfit, self.writing, self.alive_s = 0, "it is starting", False, math.inf
        self.controller = self.fault = ""
        #: The other daemon held the plant, and had written to it.
        self.inherits = False
        #: Set by a rival. If we took over by ourselves, then stopping or losing the daemon that an
        #: operator had paused would put a forgotten one in control.
        self.stays_out = False

    @property
    def holds(self) -> bool:
        return self._lease.holds(time.monotonic()) and not self._to_fence

    @property
    def advice(self) -> str:
        """What to do about a broker that keeps our own topics from us."""
        name = self._plant.integration
        such = f', such as "BMS/v1/{name}/Value/coldloop"' if name else ""
        return f"{topic_advice(self.topic)}, or set plant.prefix to a topic that it allows{such}"

    @property
    def holder(self) -> Note | None:
        """The other daemon that claims the plant."""
        beat = None if self.holds else self._lease.claimant(time.monotonic())
        return self._notes[beat.rank.id] if beat else None

    @property
    def partner(self) -> Note | None:
        """The fittest other daemon of the pair."""
        since_s = time.monotonic() - self._lease.timing.expire_s
        live = [self._notes[name] for name, peer in self._lease.peers.items() if peer[1] > since_s]
        fit = [note for note in live if self._is_partner(note) and not note.leaving]
        return max(fit, key=lambda note: note.ready, default=None)

    async def serve(self, connection: Connection, session: Session) -> None:
        """Beats for as long as the session lasts."""
        self._connected_s, self._shared = time.monotonic(), None
        try:
            while True:
                if self._to_fence and self._lease.holds(time.monotonic()):
                    await self._fence(connection)
                self._due.clear()
                if orders := self._orders_due():
                    session.put(orders)
                session.put(self._beat(connection.client_id))
                await asyncio.sleep(_LEAST_GAP_S)
                timing = self._lease.timing
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timing.beat_s if self.holds else lease.PAIR.beat_s):
                        await self._due.wait()
        finally:
            self._lease.restart()

    def farewell(self) -> Message:
        self._abstain_s = math.inf
        return self._beat("", leaving=True)

    def hear(self, payload: bytes, retained: bool) -> None:
        try:
            note = msgspec.json.decode(payload, type=Note)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            return
        now_s, rank = time.monotonic(), lease.Rank(*note.rank)
        if retained:
            return
        outranked = rank < self._lease.rank(now_s)
        answer = self._lease.hear(lease.Beat(rank, note.number, note.claims), now_s)
        if rank.id != self._lease.id:
            self._notes = {name: self._notes.get(name, note) for name in self._lease.peers}
            self._notes[rank.id] = note
            answer |= self.holds and note.claims
            if not self._is_partner(note):
                self.stays_out |= note.claims and outranked and not self._plant.is_shadow
            elif note.claims and not self.holds:
                self._to_fence, self.inherits = note.client_id, note.writing
            elif note.client_id == self._to_fence or note.leaving:
                self._to_fence = ""
        if answer or (self._to_fence and self._lease.holds(now_s)):
            self._due.set()

    def hear_orders(self, payload: bytes) -> None:
        """The newest orders win, whichever daemon they were given to."""
        with contextlib.suppress(ValueError, RecursionError, TypeError, KeyError):
            orders = json.loads(payload)["orders"]
            if self._changed() < orders["changed"] < math.inf:
                self._link.adopt(orders)

    def contact(self) -> Contact:
        """Of a daemon that is connected."""
        if self.holds:
            return Contact(alarms=self._pair_alarms())
        holder, now_s = self.holder, time.monotonic()
        if holder and self._is_partner(holder):
            return Contact(custody=Custody.STANDBY, why="it holds the pair's lease")
        if not holder and now_s < self._abstain_s < math.inf:
            return Contact(custody=Custody.STANDBY, why="it is being handed over")
        if holder:
            text = (
                f"Another Coldloop ({plain(holder.who, 100)}) already has the prefix "
                f"{self._plant.prefix}, so this one refuses to write. Stop one of them."
            )
            alarms = (Alarm(AlarmCode.RIVAL, text),)
            return Contact(custody=Custody.RIVAL, why="another daemon has it", alarms=alarms)
        if self.stays_out:
            why = "another daemon had it and has gone. Resume or restart this one to take over"
            return Contact(custody=Custody.WAITING, why=why, alarms=(_not_ready(why),))
        if now_s - max(self._lease.echoed_s, self._connected_s) > TIMEOUT_S / 2:
            text = (
                f"The broker does not pass Coldloop's claim on {self.topic} back to it, so a "
                f"second daemon would go unnoticed, and nothing is written. {self.advice}."
            )
            alarms = (Alarm(AlarmCode.BROKER, text),)
            return Contact(custody=Custody.WAITING, why="its claim is not heard", alarms=alarms)
        return Contact(custody=Custody.WAITING, why="its claim to the plant is not confirmed")

    async def handover(self) -> str:
        """Stops writing once the standby may claim. If it does not take over, we claim again."""
        if not self._plant.standby:
            raise ColdloopError("There is no standby. Set plant.standby = true on two daemons.")
        until_s = time.monotonic() + self._lease.timing.listen_s + 1.0
        while self.partner and self.partner.listening and time.monotonic() < until_s:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if not self.holds:
            raise ColdloopError("This daemon does not have the plant. Ask the one that does.")
        if (partner := self.partner) is None or (problem := self._problem(partner)):
            raise ColdloopError(f"{problem if partner else _MISSING} This daemon keeps the plant.")
        self._abstain_s = time.monotonic() + _HANDOVER_S
        self._due.set()
        while time.monotonic() < self._abstain_s:
            await asyncio.sleep(0.01)
            if (holder := self.holder) and not holder.rank[1]:
                self._abstain_s = -math.inf
                return f"The other daemon ({plain(holder.who, 100)}) has the plant."
        raise ColdloopError("The standby did not take over, so this daemon claims the plant again.")

    def _beat(self, client_id: str, *, leaving: bool = False) -> Message:
        now_s = time.monotonic()
        willing = self._abstain_s <= now_s < self.alive_s and not self.stays_out
        beat = self._lease.beat(now_s, willing=willing)
        note = Note(
            rank=(beat.rank.shadow, beat.rank.waiting, beat.rank.started, beat.rank.id),
            who=self._who,
            number=beat.number,
            claims=beat.claims,
            leaving=leaving,
            standby=self._plant.standby,
            client_id=client_id,
            listening=self._lease.is_listening(now_s),
            ready=self.ready if now_s < self.alive_s else 0,
            unfit=self.unfit if now_s < self.alive_s else "it has stopped ticking",
            controller=self.controller,
            fault=self.fault,
            writing=self.writing,
            changed=self._changed(),
        )
        return Message(self.topic, msgspec.json.encode(note))

    async def _fence(self, connection: Connection) -> None:
        """Ends the last holder's session, and with it any write that is still on its way."""
        client_id = self._to_fence
        if client_id != connection.client_id:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FENCE_S):
                    await connection.accepts(client_id)
        self._to_fence = ""

    async def share_orders(self, session: Session) -> None:
        """Waits a moment for the broker to have them. The beats make up for a failure."""
        if orders := self._orders_due():
            with contextlib.suppress(TimeoutError, BrokerError):
                async with asyncio.timeout(_SHARE_S):
                    await session.confirm(orders)

    def _orders_due(self) -> Message | None:
        if not self._plant.standby:
            return None
        orders, partner, now_s = self._link.orders(), self.partner, time.monotonic()
        behind = partner and partner.changed < self._changed() and now_s - self._shared_s > 0.2
        # Until we have listened, newer ones than ours may be retained there.
        if behind or (orders is not self._shared and self.holds and self._changed()):
            self._shared, self._shared_s = orders, now_s
            payload = json.dumps({"format": 1, "orders": orders})
            return Message(self.orders_topic, payload, self._plant.retain)
        return None

    def _changed(self) -> float:
        return float(self._link.orders().get("changed", 0.0)) if self._plant.standby else 0.0

    def _is_partner(self, note: Note) -> bool:
        return note.standby and self._plant.standby

    def _problem(self, partner: Note) -> str:
        why = ""
        if partner.rank[0] and not self._plant.is_shadow:
            why = "it is in shadow mode"
        elif partner.ready < self.ready:
            why = plain(partner.unfit, 300) or "it could take fewer CDUs"
        return why and f"The standby ({plain(partner.who, 100)}) is not fit to take over: {why}."

    def _difference(self, partner: Note) -> str:
        """What is no bar to a handover, which may be meant to change it."""
        who, theirs = plain(partner.who, 100), plain(partner.controller, 100)
        if partner.fault and not self.fault:
            return f"On the standby ({who}), {theirs} {plain(partner.fault, 300)}."
        if partner.controller != self.controller:
            return f"The standby ({who}) would take over with {theirs}, not {self.controller}."
        return ""

    def _pair_alarms(self) -> tuple[Alarm, ...]:
        if not self._plant.standby:
            return ()
        partner = self.partner
        problem = (self._problem(partner) or self._difference(partner)) if partner else _MISSING
        return (Alarm(AlarmCode.STANDBY, problem),) if problem else ()


_MISSING = "No standby is heard. Start the other daemon of the pair."


def _not_ready(why: str) -> Alarm:
    return Alarm(AlarmCode.NOT_READY, f"The BMS keeps the plant: {why}.")
