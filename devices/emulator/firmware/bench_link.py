"""How the stand-in hardware modules reach the virtual bench: two pipes that the board's process inherits."""

import os

_from_bench = open(int(os.getenv("BENCH_READ") or ""), "rb")  # noqa: PTH123, SIM115
_to_bench = open(int(os.getenv("BENCH_WRITE") or ""), "wb", 0)  # noqa: PTH123, SIM115


def ask(kind: bytes, data: bytes) -> bytes:
    _to_bench.write(kind + len(data).to_bytes(4, "little") + data)
    return _from_bench.read(int.from_bytes(_from_bench.read(4), "little"))
