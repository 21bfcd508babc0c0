"""The processor's integer dot products, as one small matrix product whose sums stay in registers.

numba's own loops do not reach these instructions, so this writes the LLVM code for them. The weights come as
*panels* of int8, (steps, 16 columns, 4 inputs): each step is one cache line, and each 32-bit lane of a vector
holds the four weights of one column. The inputs come as *tiles*, (steps, `Processor.rows`, 4 inputs), of bytes
(uint8) or words (int16).

`optics.kernels.integers` compiles this into its kernels, and numba's cache does not notice an edit here: touch
that file too.
"""

from dataclasses import dataclass
from typing import Any, Self

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

COLUMNS = 16
STEP = 4
MOST_STEPS = 128
"""So many steps cannot overflow: 512 words times 127 fit in 32 bits, and 256 bits times 127 in 16."""
WORD_ORDER = 0, 2, 1, 3
"""The order of a step's words. The low bytes of the weights' two halves meet the first pair, the high ones the last."""

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_SUMS_IN_REGISTERS = 12  # of AVX2's 16 vectors. The rest hold weights, an input and a product


@dataclass(frozen=True)
class Processor:
    bits: int
    """The width of its vectors. 0 if it lacks these instructions, as ARM and x86 before AVX2 do."""
    vnni: bool
    """It multiplies four pairs of bytes into 32 bits. Without that, sums of bytes saturate at 16 bits."""

    @classmethod
    def of(cls, features: str) -> Self:
        """From LLVM's list, such as "+avx2,-avx512f"."""
        has = {name[1:] for name in features.split(",") if name.startswith("+")}
        if "avx512bw" in has:
            return cls(512, "avx512vnni" in has)
        return cls(256, "avxvnni" in has) if "avx2" in has else cls(0, False)

    @property
    def rows(self) -> int:
        """The most rows of inputs that one product takes."""
        return max(2, _SUMS_IN_REGISTERS * self.bits // (32 * COLUMNS))

    @property
    def largest_byte(self) -> int:
        """Inputs up to this can go as bytes."""
        return 255 if self.vnni else 1


def _target_features() -> str:
    """Those that numba compiles for."""
    if numba.config.CPU_FEATURES is not None:
        return str(numba.config.CPU_FEATURES)
    return str(binding.get_host_cpu_features().flatten()) if numba.config.ENABLE_AVX else ""


PROCESSOR = Processor.of(_target_features())


class _Vectors:
    """Writes vector instructions. Every vector is held as 32-bit lanes, and cast for the instruction."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.lanes = PROCESSOR.bits // 32
        self.type = self._of(_I32)

    def _of(self, element: Any) -> Any:
        return ir.VectorType(element, PROCESSOR.bits // element.width)

    def _cast(self, vector: Any, element: Any) -> Any:
        return self.builder.bitcast(vector, self._of(element))

    def _filled(self, element: Any, value: int) -> Any:
        kind = self._of(element)
        return ir.Constant(kind, [value] * kind.count)

    def _instruction(self, name: str, result: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(self._of(result), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.x86.{name}")
        return self._cast(self.builder.call(function, operands), _I32)

    def zero(self) -> Any:
        return self._filled(_I32, 0)

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, self.type.as_pointer()), align=1)

    def broadcast(self, address: Any) -> Any:
        """The four bytes at this address, in every lane."""
        lane = self.builder.load(self.builder.bitcast(address, _I32.as_pointer()), align=1)
        return self.builder.shuffle_vector(
            self.builder.insert_element(self.zero(), lane, _I32(0)), self.zero(), self.zero()
        )

    def high_bytes(self, vector: Any) -> Any:
        """The high byte of each word, with its sign."""
        return self.builder.ashr(self._cast(vector, _I16), self._filled(_I16, 8))

    def _dot_words(self, first: Any, second: Any) -> Any:
        name = "avx512.pmaddw.d.512" if PROCESSOR.bits == 512 else "avx2.pmadd.wd"
        return self._instruction(name, _I32, self._cast(first, _I16), self._cast(second, _I16))

    def add_dot_words(self, sums: Any, inputs: Any, weights: Any) -> Any:
        return self.builder.add(sums, self._dot_words(inputs, weights))

    def add_dot_bytes(self, sums: Any, inputs: Any, weights: Any) -> Any:
        """Without VNNI each lane holds two sums of 16 bits, which `byte_totals` joins."""
        if PROCESSOR.vnni:
            return self._instruction(f"avx512.vpdpbusd.{PROCESSOR.bits}", _I32, sums, inputs, weights)
        name = "avx512.pmaddubs.w.512" if PROCESSOR.bits == 512 else "avx2.pmadd.ub.sw"
        pairs = self._instruction(name, _I16, self._cast(inputs, _I8), self._cast(weights, _I8))
        return self._cast(self.builder.add(self._cast(sums, _I16), self._cast(pairs, _I16)), _I32)

    def byte_totals(self, sums: Any) -> Any:
        return sums if PROCESSOR.vnni else self._dot_words(sums, self._filled(_I16, 1))

    def add_to_floats(self, address: Any, totals: Any) -> None:
        floats = ir.VectorType(ir.FloatType(), self.lanes)
        place = self.builder.bitcast(address, floats.as_pointer())
        added = self.builder.fadd(self.builder.load(place, align=4), self.builder.sitofp(totals, floats))
        self.builder.store(added, place, align=4)


def _write_product(builder: Any, tile: Any, panel: Any, steps: Any, sum_rows: list[Any], are_words: bool) -> None:
    """The arguments are the addresses of the first input, of the first weight, and of each row's first sum."""
    vectors = _Vectors(builder)
    starts = range(0, COLUMNS, vectors.lanes)  # the first column of each vector
    sums = [[cgutils.alloca_once_value(builder, vectors.zero()) for _ in starts] for _ in sum_rows]

    with cgutils.for_range(builder, steps) as loop:
        step_weights = builder.gep(panel, [builder.mul(loop.index, steps.type(COLUMNS * STEP))])
        step_inputs = builder.gep(tile, [builder.mul(loop.index, steps.type(PROCESSOR.rows * STEP))])
        for half in (0, 1) if are_words else (0,):
            if are_words:  # read one byte early, the low bytes are the high ones
                addresses = [builder.gep(step_weights, [_I32(STEP * column + half - 1)]) for column in starts]
                weights = [vectors.high_bytes(vectors.load(address)) for address in addresses]
            else:
                weights = [vectors.load(builder.gep(step_weights, [_I32(STEP * column)])) for column in starts]
            add = vectors.add_dot_words if are_words else vectors.add_dot_bytes
            for row, row_sums in enumerate(sums):
                inputs = vectors.broadcast(builder.gep(step_inputs, [_I32(STEP * row + 2 * half)]))
                for total, some_weights in zip(row_sums, weights, strict=True):
                    builder.store(add(builder.load(total), inputs, some_weights), total)

    for address, row_sums in zip(sum_rows, sums, strict=True):
        for column, total in zip(starts, row_sums, strict=True):
            totals = builder.load(total) if are_words else vectors.byte_totals(builder.load(total))
            vectors.add_to_floats(builder.gep(address, [_I32(column)]), totals)


def _add_product(typing_context: Any, rows: Any, tile: Any, panel: Any, sums: Any) -> Any:
    """In a kernel: add the product of a tile's first ``rows`` and a panel to ``sums[:rows, :16]``, which is float32.

    ``rows`` is a constant. The byte before the panel must be readable.
    """
    if not isinstance(rows, types.IntegerLiteral):
        return None

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        x, weights, out = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (1, 2, 3))
        steps = builder.extract_value(weights.shape, 0)
        row_stride = builder.sdiv(builder.extract_value(out.strides, 0), out.itemsize)
        offsets = [builder.mul(row_stride, row_stride.type(row)) for row in range(rows.literal_value)]
        sum_rows = [builder.gep(out.data, [offset]) for offset in offsets]
        _write_product(builder, x.data, weights.data, steps, sum_rows, are_words=tile.dtype == types.int16)

    return types.void(rows, tile, panel, sums), write


add_product: Any = intrinsic(prefer_literal=True)(_add_product)
