"""The record of every tick: its store, its queries and its explanations."""
