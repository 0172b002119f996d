"""A bad state folder loses no order, hides nothing, and never ends control."""

import asyncio
import contextlib
import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from coldloop import admin, durable
from coldloop.errors import ColdloopError
from coldloop.service import saved
from tests.running import STATE
from tests.service.bench import bench
from tests.support import program


def waited(hall, condition):
    async def wait():
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    hall.run(wait())


def asked(hall, function, *arguments):
    return hall.run(asyncio.to_thread(function, STATE, *arguments))


@contextlib.contextmanager
def mounted():
    """A real disk of 1 MB for the state folder."""
    STATE.mkdir()
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=1m", "tmpfs", STATE]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        yield lambda how: subprocess.run([mount[0], "-o", f"remount,{how}", STATE], check=True)
    finally:
        subprocess.run([program("umount"), "--lazy", STATE], check=True)


def test_a_pause_is_saved_even_on_a_full_disk():
    with mounted():
        with bench(crash=True) as hall:
            with pytest.raises(OSError, match="No space"):
                Path(STATE, "ballast").write_bytes(bytes(2**21))
            for action in ("pause", "resume", "pause"):
                assert "saved" not in hall.finish(hall.begin(action))["message"]
            hall.plant.branch_k[0] = 333.0
            hall.ticks()
            status, record = asked(hall, admin.live, 30)
            assert (status["alarms"][0]["code"], record.tripped[0]) == ("trip", True)
        with bench() as hall:
            assert not hall.records[0].sent.any()


def test_a_read_only_folder_is_an_alarm_and_its_orders_are_saved_once_it_is_mended():
    with mounted() as remount:
        remount("ro")
        with bench() as hall:
            assert hall.ticks().sent.all()
            assert ("state", None) in hall.alarms
            assert "could not be saved" in asked(hall, admin.ask, {"action": "pause"})["message"]
            remount("rw")
            waited(hall, lambda: saved.load(STATE).paused and (STATE / admin.SOCKET_NAME).exists())


def test_a_save_that_fails_is_an_alarm_and_is_tried_until_it_works(monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with bench() as hall:
        with monkeypatch.context() as broken:
            broken.setattr(durable, "write", fail)
            assert hall.order("pause")["warning"]
            hall.ticks()
            assert hall.alarms == [("state", None)]
        waited(hall, lambda: saved.load(STATE).paused and not hall.parts.loop.alarm_sources[2]())
        hall.ticks(7)
        assert hall.alarms == []


def test_a_deleted_folder_is_made_again_with_its_orders():
    with bench() as hall:
        hall.order("mode", mode="out", cdus=["A"])
        waited(hall, lambda: shutil.rmtree(STATE, ignore_errors=True) or not STATE.exists())
        waited(hall, lambda: saved.load(STATE).modes)
        assert asked(hall, admin.ask, {"action": "orders"})["modes"] == {"A": "out"}


@pytest.mark.parametrize("text", ["", '{"format": 3}', '{"paused": "no"}'])
def test_orders_that_cannot_be_read_are_kept_and_stand_for_a_pause(text):
    STATE.mkdir()
    Path(STATE, "state.json").write_text(text)
    for _ in range(2):
        with bench() as hall:
            assert (hall.status["paused"], hall.alarms) == (True, [("state", None)])
    with bench() as hall:
        hall.finish(hall.begin("resume"))
        hall.ticks(7)
        assert (hall.status["in_control"], hall.alarms) == (True, [])
    assert [path.read_text() for path in STATE.glob("state.json.damaged-*")] == [text]
    assert json.loads(Path(STATE, "state.json").read_text())["format"] == 2


def test_only_a_folder_that_can_never_be_is_a_wrong_config():
    Path("file").touch()
    for folder, status in [("file/state", 2), ("/proc/state", 1)]:
        with pytest.raises(ColdloopError) as raised, saved.claim(Path(folder)):
            pass
        assert raised.value.exit_status == status
