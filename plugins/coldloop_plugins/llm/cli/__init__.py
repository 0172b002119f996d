"""The commands that teach a language model to control."""
