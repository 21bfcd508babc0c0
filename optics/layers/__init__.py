"""Encodings of data as patterns, and stacks of intensity layers."""
