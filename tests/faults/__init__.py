"""Seeded faults over checked traffic."""
