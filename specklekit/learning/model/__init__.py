"""A fitted model, and the checks of its bench before it predicts."""
