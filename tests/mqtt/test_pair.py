"""Two real daemons, in real time."""

import asyncio
import itertools
import json
from pathlib import Path

import pytest

from benchmarks.rig.pair import open_pair, until
from benchmarks.standby import strike
from coldloop import ColdloopError
from coldloop.journal.reader import Reader
from coldloop_plugins.mqtt.connection import Message
from tests.support import coldloop, program


def test_orders_and_the_plant_pass_from_one_to_the_other_and_back_with_one_writer():
    program("mosquitto")

    async def alarms(member):
        return {alarm["code"]: alarm for alarm in (await member.status()).get("alarms", ())}

    async def run():
        async with open_pair(Path.cwd(), ["loop.period_s=0.25"]) as pair:
            first, second = await pair.settled()

            async def order(**fields):
                said = json.dumps(fields | {"user": "night shift", "reason": "a test"})
                await pair.session.confirm(Message("coldloop/command", said))

            async def has(member, code):
                return (await alarms(member)).get(code)

            pair.return_c["2"] = 47.0
            hot = await until(lambda: has(first, "ceiling"))
            await order(action="ack", id=hot["id"])
            await order(action="mode", mode="observe", cdu=2)
            await order(
                action="override", actuator="supply", value="27 degC", cdu=1, **{"for": "1h"}
            )
            await order(action="expect", load="4 MW", **{"in": "20m"})
            await order(action="swap", controller="fixed")
            assert not (await second.ask(action="pause"))["ok"]

            async def follows():
                return (await second.status())["controller"] == "fixed"

            await until(follows)
            await strike(pair, "frozen", first, second, 6.0)
            assert await pair.settled() == (second, first)
            status = await second.status()
            assert (status["modes"], status["notices"][0]["load_w"]) == ({"2": "observe"}, 4e6)
            assert (
                status["overrides"][0].items() >= {"by": "night shift", "reason": "a test"}.items()
            )
            assert (await has(second, "ceiling"))["acknowledged_by"] == "night shift"

            done = await asyncio.to_thread(coldloop, "handover", "--state-dir", second.state_dir)
            assert "has the plant" in done.stdout
            await pair.next_write(first)
            turns = [name for name, _ in itertools.groupby(each.by for each in pair.writes)]
            assert (turns, pair.fallbacks) == ([first.name, second.name, first.name], 0)
            assert max(each.move_k for each in pair.writes) < 0.11

            assert (await first.ask(action="pause"))["ok"]
            first.process.kill()
            count = len(pair.writes)
            assert "No standby" in (await until(lambda: has(second, "standby")))["text"]
            assert len(pair.writes) <= count + 1
            assert (await second.status())["paused"]
            assert "keeps the plant" in (await second.ask(action="handover"))["message"]
            return first.state_dir

    with Reader(asyncio.run(run())) as journal:
        told = [event.facts for event in journal.events(["request"])]
    assert {facts["user"] for facts in told if facts["channel"] == "mqtt"} == {"night shift"}


def test_a_standby_that_could_not_take_over_is_an_alarm_and_is_not_handed_the_plant(rig):
    active = rig.start("plant.standby=true")
    rig.start("plant.standby=true", "plant.read.branch_temperature.at=wrong/{branch}")
    rig.tick_until(lambda: "wrong/1" in active.alarms.get("standby", ""))
    with pytest.raises(ColdloopError, match="not fit to take over"):
        rig.run(active.plant.handover())
    rig.tick()
    assert active.last.reading.in_control
