"""Scripts that the host uploads to MicroPython boards. They use only what stock firmware has."""
