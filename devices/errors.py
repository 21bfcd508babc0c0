"""The one exception that means "the bench, not your input"."""


class DeviceError(RuntimeError):
    """A device is missing, busy, silent or misbehaving."""
