"""A simulated SLM, light and camera, and their joining into a backend."""
