"""NVIDIA's DSX specification and sample traffic."""

import csv
import json
import re
from functools import cache

import jsonschema
import yaml

from coldloop.cli.options import seconds
from coldloop_plugins.mqtt.connection import Message
from tests.support import data

LOOP_S = 100


@cache
def _rows():
    with data("dsx/dsx_exemplar.csv").open(newline="") as file:
        return [(seconds(r["offset"], ""), r["topic"], r["payload"]) for r in csv.DictReader(file)]


def traffic(wall, second=None):
    """The messages of one second of the loop, or all of them."""
    stamp = str(round(wall * 1000))
    return [
        Message(topic, payload.replace("{{timestamp_ms}}", stamp), "/Metadata/" in topic)
        for offset_s, topic, payload in _rows()
        if second is None or int(offset_s) == second % LOOP_S
    ]


@cache
def _specification():
    return yaml.load(data("dsx/bms.yaml").read_text(), yaml.CSafeLoader)


def assert_valid(topic, payload):
    """The topic belongs to one of the specification's channels, and the payload fits that."""
    specification = _specification()
    point_type = topic.split("/")[5]
    for channel in specification["channels"].values():
        address = channel["address"].replace("{tagPath}", ".+").replace("{pointType}", point_type)
        known = point_type in channel["parameters"]["pointType"]["enum"]
        if known and re.fullmatch(address.replace("{integration}", "(?!PUB/)[^/]+"), topic):
            schemas = [{"$ref": f"{m['$ref']}/payload"} for m in channel["messages"].values()]
            schema = {"anyOf": schemas, "components": specification["components"]}
            return jsonschema.Draft202012Validator(schema).validate(json.loads(payload))
    raise AssertionError(f"{topic} is on no channel of the specification")
