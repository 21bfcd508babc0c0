"""What can go wrong on the virtual bench."""

from pydantic import Field

from optics.settings import Settings


class SerialFaults(Settings):
    """By default nothing does. `specklekit.emulate` says what each means."""

    bytes_per_s: float | None = Field(default=None, ge=1000)
    fault_rate: float = Field(default=0.0, ge=0, le=1)
    late_rate: float = Field(default=0.0, ge=0, le=1)
    stale_frames: int = Field(default=0, ge=0, le=100)
    settle_s: float = Field(default=0.0, ge=0, le=60)
    boot_s: float = Field(default=0.0, ge=0, le=600)
    disconnect_after: int | None = Field(default=None, ge=1)


class TriggerFaults(Settings):
    bytes_per_s: float = Field(default=4e8, ge=1000)
    """Into the DMD. The default is about what USB 3 carries."""
    ignored_rate: float = Field(default=0.0, ge=0, le=1)
    lost_rate: float = Field(default=0.0, ge=0, le=1)
