"""Checks on a backend. Each acquires frames, analyses them and returns an immutable result."""
