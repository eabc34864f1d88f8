"""Joins structure, phases, series and the run log. It knows no engine."""
