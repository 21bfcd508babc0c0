"""A serial port on which nothing waits past its deadline, and every fault is a `DeviceError`."""

import errno
import time

import serial
from serial.tools import list_ports

from devices.errors import DeviceError

BAUD = 115200  # USB boards ignore the rate, but 921600 takes an OpenMV out of its REPL and 1200 starts a bootloader
UART_BYTES_PER_S = BAUD / 10
_VENDORS = {0x2E8A: "micropython-lcd", 0xF055: "micropython-lcd", 0x37C5: "openmv"}
_POLL_S, _WRITE_S, _WRITE_BYTES = 0.02, 1.0, 1024


def serial_ports() -> list[dict[str, str]]:
    """Each serial port, with the driver that its USB vendor suggests."""
    return [
        {
            "port": port.device,
            "usb_id": f"{port.vid:04X}:{port.pid:04X}" if port.vid is not None else "",
            "description": port.description if port.description != "n/a" else "",
            "driver": _VENDORS.get(port.vid or 0, ""),
        }
        for port in sorted(list_ports.comports())
    ]


def find_port(driver: str) -> str:
    """The port of the one board that suits a driver."""
    found = [port["port"] for port in serial_ports() if port["driver"] == driver]
    if len(found) != 1:
        raise DeviceError(f"found {len(found)} boards for {driver}: set `port` in the set-up (see `specklekit ports`)")
    return found[0]


class Port:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._serial = serial.Serial(name, BAUD, timeout=_POLL_S, write_timeout=_WRITE_S, exclusive=True)
        except (OSError, ValueError) as error:
            reason = {
                errno.ENOENT: "does not exist: plug the board in, and see `specklekit ports`",
                errno.EAGAIN: "is busy: close the program that has it open",
                errno.EBUSY: "is busy: close the program that has it open",
                errno.EACCES: "may not be opened by this user: join the group that owns it, often dialout",
            }.get(getattr(error, "errno", 0), f"is missing, busy or no serial port: {error}")
            raise DeviceError(f"{name} {reason}") from None

    def read(self) -> bytes:
        """What has come, or nothing after a short wait."""
        try:
            first = self._serial.read(1)
            return first + self._serial.read(self._serial.in_waiting) if first else b""
        except OSError as error:
            raise DeviceError(f"{self.name} was disconnected") from error

    def write(self, data: bytes, deadline: float) -> None:
        try:
            for start in range(0, len(data), _WRITE_BYTES):
                if start and time.monotonic() > deadline:
                    raise serial.SerialTimeoutException
                self._serial.write(data[start : start + _WRITE_BYTES])
        except serial.SerialTimeoutException:
            raise DeviceError(f"the board on {self.name} has stopped reading: reset it") from None
        except OSError as error:
            raise DeviceError(f"{self.name} was disconnected") from error

    def close(self) -> None:
        self._serial.close()
