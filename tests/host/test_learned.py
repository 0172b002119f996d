"""What a controller has learned, across restarts of its worker and of the daemon."""

from pathlib import Path

import pytest

from tests.running import STATE, drop_in, events, simulate

COUNTS = "return coldloop.Proposal(dp_kpa=30, details={'calls': self.calls})"
SAVES = """state_version = {version}
def save(self):
    import numpy
    return {{'calls': numpy.array([self.calls])}}
def restore(self, state):
    state['calls'] += 0
    self.calls = int(state['calls'][0])
    {restoring}
"""


def pupil(version=1, restoring="", body=COUNTS):
    drop_in("pupil", body, SAVES.format(version=version, restoring=restoring))


def calls(record):
    return record.offer.proposal.details["calls"]


def test_what_was_learned_survives_a_restart():
    pupil()
    simulate("pupil", 7)
    assert calls(simulate("pupil", 1)[0]) == 8


def test_what_was_learned_survives_a_crash_of_the_worker():
    pupil(body=f"if observation.time_s == 12: os._exit(1)\n{COUNTS}")
    records = simulate("pupil", 14, "plugins.save_every_s=5", "plugins.healthy_s=0")
    assert calls(records[-1]) == 12


@pytest.mark.parametrize(
    ("change", "overrides", "why"),
    [
        (lambda: pupil(version=2), [], "is of another version"),
        (lambda: None, ["site.cdus=2"], "is of another site"),
        (lambda: pupil(restoring="raise KeyError('gain')"), [], "was refused: KeyError"),
        (lambda: Path(STATE, "learned/pupil.msgpack").write_text("?"), [], "cannot be read"),
    ],
    ids=["version", "site", "refused", "damaged"],
)
def test_state_that_does_not_fit_is_left_and_the_controller_starts_afresh(change, overrides, why):
    pupil()
    simulate("pupil", 3)
    change()
    assert calls(simulate("pupil", 1, *overrides)[0]) == 1
    assert why in events("learned")[0].text


def test_a_save_that_fails_is_told_once_and_costs_no_tick():
    drop_in("pupil", attributes="state_version = 1\nsave = restore = lambda self: 1 / 0")
    records = simulate("pupil", 20, "plugins.save_every_s=2")
    assert not any(record.fallback for record in records)
    assert ["ZeroDivisionError" in event.text for event in events("learned")] == [True]
