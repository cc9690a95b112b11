"""Simulated plants, each with a ready study."""
