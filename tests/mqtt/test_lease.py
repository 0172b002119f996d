"""The lease, on a network that does all that its assumptions allow."""

import itertools
import random
from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coldloop_plugins.mqtt.lease import PAIR, Lease

STEP_S = 0.05
FAULTS = ("kill", "stall", "mute", "deafen", "deny", "reconnect", "abstain", "broker")


class Node:
    def __init__(self, net, name):
        self.net, self.name = net, name
        self.until = dict.fromkeys(FAULTS, 0.0)
        self.boot()

    def boot(self):
        #: Clocks run at the same rate, and agree on nothing else.
        self.offset_s = self.net.dice.uniform(-1e4, 1e4)
        started, life = self.net.dice.random(), next(self.net.lives)
        self.lease = Lease(self.net.timing, False, started, f"{self.name}{life}")
        self.connect()

    def connect(self):
        """What it had sent on its old connection may still reach the broker."""
        self.lease.restart()
        self.up, self.down, self.due_s = deque(), deque(), 0.0
        self.net.wires.append((self, self.up))

    def has(self, fault):
        return self.net.now_s < self.until[fault]

    @property
    def holds(self):
        return not self.has("kill") and self.lease.holds(self.net.now_s + self.offset_s)

    def run(self):
        now_s = self.net.now_s
        while self.down and not self.has("deafen") and not self.net.dawdles():
            if self.lease.hear(self.down.popleft(), now_s + self.offset_s):
                self.due_s = now_s
        if now_s >= self.due_s:
            self.up.append(self.lease.beat(now_s + self.offset_s, willing=not self.has("abstain")))
            self.due_s = now_s + self.net.timing.beat_s


class Net:
    """A broker that keeps each client's order, and may delay anything for any time."""

    def __init__(self, count, seed, slowness=0.0, timing=PAIR):
        self.dice, self.slowness, self.timing = random.Random(seed), slowness, timing
        self.now_s, self.wires, self.lives = 0.0, [], itertools.count()
        self.nodes = [Node(self, name) for name in "ABC"[:count]]

    def dawdles(self):
        return self.dice.random() < self.slowness

    @property
    def holders(self):
        return [node for node in self.nodes if node.holds]

    def fault(self, node, kind, for_s):
        node.until[kind] = self.now_s + for_s
        if kind == "broker":
            self.wires.clear()
        for each in {"broker": self.nodes, "reconnect": [node]}.get(kind, ()):
            each.connect()
        if kind == "kill":
            node.boot()

    def run(self, for_s):
        for _ in range(round(for_s / STEP_S)):
            self.now_s += STEP_S
            for node in self.dice.sample(self.nodes, len(self.nodes)):
                if not (node.has("kill") or node.has("stall")):
                    node.run()
                assert len(self.holders) <= 1
                if not self.dawdles():
                    self._relay()
        return self

    def _relay(self):
        for sender, wire in self.dice.sample(self.wires, len(self.wires)):
            while wire and not sender.has("mute") and not self.dawdles():
                beat = wire.popleft()
                for node in () if sender.has("deny") else self.nodes:
                    if not node.has("kill"):
                        node.down.append(beat)
        self.wires = [(node, wire) for node, wire in self.wires if wire or wire is node.up]


SECONDS = st.sampled_from([0, 0.05, 0.2, 1, 2.4, 2.6, 2.9, 3.1, 3.3, 6])
#: Whom a fault strikes, counted from the holder; its kind; its length; and the wait after it.
SCRIPTS = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from(FAULTS), SECONDS, SECONDS), max_size=12
)


def play(net, script):
    for whom, kind, for_s, wait_s in script:
        first = net.nodes.index(net.holders[0]) if net.holders else 0
        net.fault(net.nodes[(first + whom) % len(net.nodes)], kind, for_s)
        net.run(wait_s)


@settings(max_examples=300)
@given(st.integers(2, 3), st.integers(), st.sampled_from([0, 0.3, 0.6]), SECONDS, SCRIPTS)
def test_two_never_hold_at_once_and_one_holds_when_the_faults_are_over(
    count, seed, slowness, first_s, script
):
    net = Net(count, seed, slowness).run(first_s)
    play(net, script)
    net.slowness = 0
    assert len(net.run(14).holders) == 1


def test_that_check_finds_two_holders_where_a_lease_outlasts_its_claim():
    net = Net(2, 0, timing=PAIR._replace(hold_s=PAIR.expire_s + 1)).run(5)
    with pytest.raises(AssertionError):
        play(net, [(0, "stall", 6, 6)])


@given(st.integers(), st.sampled_from(["kill", "stall", "mute", "deny"]), st.floats(4, 5))
def test_the_other_holds_within_4_s_of_the_holders_loss_and_keeps_it(seed, kind, first_s):
    net = Net(2, seed).run(first_s)
    (first,) = net.holders
    net.fault(first, kind, 6)
    (second,) = net.run(3.6).holders
    assert second is not first
    assert all(net.run(STEP_S).holders == [second] for _ in range(200))


@given(st.integers(), st.floats(4, 5))
def test_a_holder_that_cannot_hear_gives_way_as_soon(seed, first_s):
    net = Net(2, seed).run(first_s)
    (first,) = net.holders
    net.fault(first, "deafen", 6)
    (second,) = net.run(3.6).holders
    assert second is not first


@given(st.integers(), st.sampled_from([f for f in FAULTS if f != "broker"]), SECONDS)
def test_nothing_that_befalls_the_standby_unseats_the_holder(seed, kind, for_s):
    net = Net(2, seed).run(5)
    (holder,) = net.holders
    play(net, [(1, kind, for_s, 0)])
    assert all(net.run(STEP_S).holders == [holder] for _ in range(240))


def test_a_claim_that_is_not_heard_back_counts_for_nothing():
    net = Net(2, 0)
    for node in net.nodes:
        net.fault(node, "deny", 60)
    assert not any(net.run(1).holders for _ in range(59))
