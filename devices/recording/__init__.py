"""Frames on disk: writing, reading and replaying them."""
