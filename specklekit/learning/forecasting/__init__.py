"""Forecasting a series from its last few rows, which the optics see all at once."""
