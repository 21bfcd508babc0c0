"""One module for each route to a device: its set-up keys, and a thin class behind `SLM` or `Camera`."""
