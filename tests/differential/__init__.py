"""Scenarios whose transcripts must be the same on kernel TCP and on a lane."""
