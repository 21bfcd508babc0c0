"""How the triggered pair's drivers talk to the emulator: a line of JSON, and then the bytes of an array."""

import json
import socket
from typing import Any

import numpy as np

from optics.rows import Array

_NOTHING = np.empty(0, np.uint8)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")

    def send(self, content: Any, array: Array | None = None) -> None:
        array = _NOTHING if array is None else array
        head = json.dumps([content, array.dtype.str, array.shape])
        self._connection.sendall(head.encode() + b"\n" + array.tobytes())

    def receive(self) -> tuple[Any, Array]:
        head = self._incoming.readline()
        if not head.endswith(b"\n"):
            raise ConnectionError("the other side has gone")
        content, dtype, shape = json.loads(head)
        data = self._incoming.read(np.dtype(dtype).itemsize * int(np.prod(shape)))
        return content, np.frombuffer(data, dtype).reshape(shape)

    def close(self) -> None:
        self._incoming.close()
        self._connection.close()
