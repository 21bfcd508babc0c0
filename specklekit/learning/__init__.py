"""Learning through the light: estimators, models, text and series."""
