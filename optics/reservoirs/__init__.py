"""Systems with a state, with light and without."""
