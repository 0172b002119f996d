"""Sparkplug B. A point's address is GROUP/NODE/DEVICE/METRIC, with no DEVICE for a node's own."""
