"""Sensing, baseline, supervisor and guard. Pure: time and state come in as arguments."""
