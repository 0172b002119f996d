"""Notifications, through the real apprise, to a server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from coldloop.alarms import Alarm, AlarmCode
from coldloop.config.alarms import NotifySettings
from coldloop.errors import InputError
from coldloop.service import notify
from tests.running import events
from tests.service.bench import bench
from tests.service.test_disk import waited


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = made.statuses.pop(0) if made.statuses else 200
            self.send_response(status)
            self.end_headers()
            made.heard += [body] * (status == 200)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.heard, made.statuses, made.url = [], [], f"json://127.0.0.1:{made.server_port}/hook"
        threading.Thread(target=made.serve_forever, daemon=True).start()
        yield made
        made.shutdown()


def listening(hall):
    target = notify.Target(0, hall.parts.loop.host.settings, hall.parts.event)
    hall.parts.alarms.listeners.append(target.hear)
    hall.parts.after.push_async_callback(target.close)
    return target


def test_an_urgent_alarm_is_sent_again_until_it_arrives_and_so_is_its_end(server):
    Path("url").write_text(f"{server.url}\n")
    server.statuses = [500]
    with bench(alarms={"notify": [{"url_file": "url", "priority": "critical"}]}) as hall:
        listening(hall)
        hall.plant.says = {"alarms": (Alarm(AlarmCode.DEVICE, "Not so urgent."),)}
        hall.plant.branch_k[1] = 330.0
        hall.ticks()
        waited(hall, lambda: server.heard)
        hall.plant.branch_k[1] = 305.0
        hall.ticks(10)
        waited(hall, lambda: server.heard[1:])
    raised, cleared = server.heard
    assert (raised["type"], cleared["type"]) == ("failure", "success")
    assert raised["title"].endswith("critical: trip")
    assert "on CDU B. Coldloop gives it full cooling. Check the" in raised["message"]
    (failure,) = events("notify_failed")
    assert "hook" not in failure.text


def test_past_the_rate_limit_alarms_wait_and_go_out_together(server, monkeypatch):
    monkeypatch.setattr(notify, "BURST", 1)
    tables = {
        "site": {"cdus": 30},
        "alarms": {"notify": [{"url": server.url, "max_per_hour": 3000}]},
    }
    with bench(**tables) as hall:
        listening(hall)
        for cdu in range(30):
            hall.plant.says = {"alarms": (Alarm(AlarmCode.DEVICE, "Away.", (*range(cdu + 1),)),)}
            hall.ticks()
            waited(hall, lambda: server.heard)
        waited(hall, lambda: sum(told(each["title"]) for each in server.heard) == 30)
    assert len(server.heard) < 10


def told(title):
    return 1 + int(title.split()[-2]) if title.endswith("more") else 1


def test_a_url_that_apprise_cannot_use_is_refused_without_being_shown():
    with pytest.raises(InputError, match="holds no URL") as raised:
        notify.service_for(NotifySettings(url="nowhere://hunter2"))
    assert "hunter2" not in str(raised.value)
