"""A serial port on which nothing waits past its deadline, and every fault is a `DeviceError`."""

import errno
import time
from dataclasses import dataclass

import serial
from serial.tools import list_ports

from devices.errors import DeviceError

BAUD = 115200  # USB boards ignore the rate, but 921600 takes an OpenMV out of its REPL and 1200 starts a bootloader
UART_BYTES_PER_S = BAUD / 10
_VENDORS = {0x2E8A: "micropython-lcd", 0xF055: "micropython-lcd", 0x37C5: "openmv"}
_PRODUCTS = {(0x1209, 0xABD1): "openmv"}  # up to firmware 4.5.9, under a vendor number that many projects share
_POLL_S = 0.02
_WRITE_S = 1.0
_WRITE_BYTES = 1024
_WHY_NOT_OPENED = {
    errno.ENOENT: "does not exist: plug the board in, and see `specklekit ports`",
    errno.EAGAIN: "is busy: close the program that has it open",
    errno.EBUSY: "is busy: close the program that has it open",
    errno.EACCES: "may not be opened by this user: join the group that owns it, often dialout",
}


@dataclass(frozen=True)
class FoundPort:
    """A serial port, with the driver that its USB numbers suggest. What is not known is empty."""

    port: str
    usb_id: str
    description: str
    driver: str


def serial_ports() -> list[FoundPort]:
    return [
        FoundPort(
            port=port.device,
            usb_id=f"{port.vid:04X}:{port.pid:04X}" if port.vid is not None else "",
            description=port.description if port.description != "n/a" else "",
            driver=_PRODUCTS.get((port.vid or 0, port.pid or 0)) or _VENDORS.get(port.vid or 0, ""),
        )
        for port in sorted(list_ports.comports())
    ]


def find_port(driver: str) -> str:
    """The port of the one board that suits a driver."""
    found = [port.port for port in serial_ports() if port.driver == driver]
    if len(found) != 1:
        raise DeviceError(f"found {len(found)} boards for {driver}: set `port` in the set-up (see `specklekit ports`)")
    return found[0]


class Port:
    def __init__(self, name: str) -> None:
        self.name = name
        self._clock_s = 0.0
        self._looked_at = time.monotonic()
        self._blocked = False
        try:
            self._serial = serial.Serial(name, BAUD, timeout=_POLL_S, write_timeout=_WRITE_S, exclusive=True)
        except (OSError, ValueError) as error:
            number = error.errno if isinstance(error, OSError) else None
            reason = _WHY_NOT_OPENED.get(number or 0, f"is missing, busy or no serial port: {error}")
            raise DeviceError(f"{name} {reason}") from None

    def now(self) -> float:
        """The clock of every deadline, in seconds. A pause of the host, as in swapping, is not the board's fault.

        Nothing here waits longer than a write, so a longer step of time counts for no more than that.
        """
        before = self._looked_at
        self._looked_at = time.monotonic()
        self._clock_s += min(self._looked_at - before, _WRITE_S)
        return self._clock_s

    def read(self) -> bytes:
        """What has come, or nothing after a short wait."""
        try:
            first = self._serial.read(1)
            return first + self._serial.read(self._serial.in_waiting) if first else b""
        except OSError as error:
            raise DeviceError(f"{self.name} was disconnected") from error

    def write(self, data: bytes, deadline: float) -> None:
        for start in range(0, len(data), _WRITE_BYTES):
            blocked_before = self._blocked
            self._blocked = False
            try:
                self._serial.write(data[start : start + _WRITE_BYTES])
            except serial.SerialTimeoutException:  # once may be a pause of the host. A CRC finds what was lost
                self._blocked = True
            except OSError as error:
                raise DeviceError(f"{self.name} was disconnected") from error
            if (self._blocked and blocked_before) or (start and self.now() > deadline):
                raise DeviceError(f"the board on {self.name} has stopped reading: reset it")

    def close(self) -> None:
        self._serial.close()
