"""Fitting a model on a user's rows or recording, and scoring it honestly."""
