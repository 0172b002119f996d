"""Speaks Sparkplug B through pysparkplug, which is not ours. Each line of input is a message
to encode, or a payload to decode; or it starts pysparkplug's own edge node on a broker."""

import json
import sys

import pysparkplug as psp
from pysparkplug._protobuf import Payload


def metric(name, datatype, value, **more):
    return psp.Metric(
        psp.get_current_timestamp(), name, psp.DataType[datatype], value=value, **more
    )


def serve(port):
    def obey(node, message):
        node.update_device("CDU1", message.payload.metrics)

    metrics = [metric("Rack1/Return", "FLOAT", 31.5), metric("Supply SP", "FLOAT", 30.0)]
    node = psp.EdgeNode("Hall", "Edge", [metric("Node Control/Rebirth", "BOOLEAN", False)])
    node.register(psp.Device("CDU1", metrics, cmd_callback=obey))
    node.connect("127.0.0.1", port=port)
    return node


if __name__ == "__main__":
    from google.protobuf import json_format

    for line in sys.stdin:
        order = json.loads(line)
        if "port" in order:
            answer = bool(running := serve(order["port"]))
        elif "hex" in order:
            payload = Payload.FromString(bytes.fromhex(order["hex"]))
            answer = json_format.MessageToDict(payload, preserving_proto_field_name=True)
        else:
            answer = json_format.ParseDict(order, Payload()).SerializeToString().hex()
        print(json.dumps(answer), flush=True)
