"""Any SLM and camera as a backend: their geometry, and their timing."""
