"""The controllers that ship with Coldloop. They use the same API as anybody's."""
