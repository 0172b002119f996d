"""Tests the numbers, places, directions and events in free text against facts."""

from coldloop.claims.check import check
from coldloop.claims.rationale import check_rationale, prepare_checks
from coldloop.claims.summary import Summary

__all__ = ["Summary", "check", "check_rationale", "prepare_checks"]
