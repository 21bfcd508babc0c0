"""Predicting the next character of a text."""
