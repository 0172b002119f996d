"""Finds controller plugins, runs each in a process of its own, and swaps them."""
