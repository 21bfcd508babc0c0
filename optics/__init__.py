"""Backends, the simulator, encodings and intensity layers. Arrays in, arrays out: no I/O."""
