"""Faults against standby pairs on Mosquitto: who wrote, and how soon the other took over.

Two writers show in the broker's own order of the writes: one daemon's after the other's has begun.
The exit status is then 1.
"""

import argparse
import asyncio
import itertools
import random
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig.pair import Member, Pair, open_pair

#: What ends by itself lasts from well under the lease to well over it.
_LASTS_S = (1.0, 8.0)
FAULTS = (
    "killed",
    "frozen",
    "cut off",
    "cannot send",
    "cannot hear",
    "broker restarted",
    "stopped",
    "handover",
    "standby killed",
    "standby cut off",
)


class Outcome(NamedTuple):
    #: From the fault to the first write of the other daemon; or, after the broker's, of either.
    taken_s: float | None
    #: How far that write was from the setpoint in force.
    move_k: float
    two_writers: bool
    fell_back: bool


async def strike(pair: Pair, fault: str, active: Member, standby: Member, for_s: float) -> None:
    victim = standby if fault.startswith("standby") else active
    if fault == "handover":
        answer = await active.ask(action="handover")
        assert answer["ok"], answer
    elif fault == "broker restarted":
        pair.broker.stop()
        await asyncio.to_thread(pair.broker.start)
        await pair.next_write()
    elif fault.endswith(("killed", "stopped")):
        victim.process.send_signal(signal.SIGTERM if fault == "stopped" else signal.SIGKILL)
        await pair.next_write(active if victim is standby else standby)
        await victim.restart()
    elif fault == "frozen":
        victim.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(for_s)
        victim.process.send_signal(signal.SIGCONT)
    else:
        if fault != "cannot hear":
            victim.relay.up.clear()
        if fault != "cannot send":
            victim.relay.down.clear()
        await asyncio.sleep(for_s)
        victim.relay.mend()


async def suffer(
    faults: list[str], dice: random.Random, period_s: float
) -> list[tuple[str, Outcome]]:
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        async with open_pair(Path(folder), [f"loop.period_s={period_s}"]) as pair:
            await pair.settled()
            for fault in faults:
                # A daemon that has just connected listens before it may claim.
                await asyncio.sleep(dice.uniform(3.0, 4.0))
                active, standby = await pair.settled()
                began_s, first, fallbacks = time.monotonic(), len(pair.writes), pair.fallbacks
                await strike(pair, fault, active, standby, dice.uniform(*_LASTS_S))
                await pair.next_write()
                await pair.settled()
                await asyncio.sleep(2.0)
                writes = pair.writes[first:]
                turns = list(itertools.groupby([active.name, *(each.by for each in writes)]))
                either = fault == "broker restarted"
                new = (
                    w for w in writes if w.by == standby.name or (either and w.at_s > began_s + 1)
                )
                taken = next(new, None)
                outcome = Outcome(
                    taken and taken.at_s - began_s,
                    taken.move_k if taken else 0.0,
                    len(turns) > 2,
                    pair.fallbacks > fallbacks,
                )
                outcomes.append((fault, outcome))
    return outcomes


def report(outcomes: dict[str, list[Outcome]]) -> None:
    head = "Fault | Times | Taken over | Median, s | Longest, s | BMS fell back | Two writers"
    print(f"| {head} |\n" + "|---" * 7 + "|")
    for fault in FAULTS:
        own = outcomes[fault]
        times = [each.taken_s for each in own if each.taken_s is not None]
        spread = f"{statistics.median(times):.1f} | {max(times):.1f}" if times else " | "
        counts = f"{sum(e.fell_back for e in own)} | {sum(e.two_writers for e in own)}"
        print(f"| {fault} | {len(own)} | {len(times)} | {spread} | {counts} |")
    largest_k = max(each.move_k for own in outcomes.values() for each in own)
    print(f"\nThe largest first move was {largest_k:.2f} K.")


async def run(count: int, pairs: int, seed: int, period_s: float) -> bool:
    faults = list(itertools.islice(itertools.cycle(FAULTS), count))
    random.Random(seed).shuffle(faults)
    runs = [suffer(faults[n::pairs], random.Random(f"{seed}/{n}"), period_s) for n in range(pairs)]
    outcomes = defaultdict(list)
    for fault, outcome in itertools.chain(*await asyncio.gather(*runs)):
        outcomes[fault].append(outcome)
    report(outcomes)
    return any(each.two_writers for own in outcomes.values() for each in own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--pairs", type=int, default=4, help="how many run side by side")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--period", type=float, default=1.0, help="the tick's, in seconds")
    given = parser.parse_args()
    raise SystemExit(asyncio.run(run(given.faults, given.pairs, given.seed, given.period)))


if __name__ == "__main__":
    main()
