"""The serial link to a MicroPython board. The packet format is in docs/protocol.md."""
