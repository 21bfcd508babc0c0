"""The integer product as it is written for another processor: BITS VNNI.

Its instructions are first compiled for real, and looked for in the assembly. Then they are spelled out as Intel's
manual defines them, in arithmetic that any processor runs.
"""

import sys

import numpy as np
from llvmlite import binding, ir

from optics.kernels import dot

dot.PROCESSOR = dot.Processor(int(sys.argv[1]), bool(int(sys.argv[2])))
I8, I16, I32 = (ir.IntType(width) for width in (8, 16, 32))


def assembly(are_words):
    module = ir.Module()
    kinds = [(I16 if are_words else I8).as_pointer(), I8.as_pointer(), ir.IntType(64), ir.FloatType().as_pointer()]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), "product")
    builder = ir.IRBuilder(function.append_basic_block())
    dot._write_product(builder, *function.args[:3], [function.args[3]], are_words)
    builder.ret_void()
    cpu = {
        (256, False): "haswell",
        (256, True): "alderlake",
        (512, False): "skylake-avx512",
        (512, True): "cascadelake",
    }
    machine = binding.Target.from_default_triple().create_target_machine(cpu[dot.PROCESSOR.bits, dot.PROCESSOR.vnni])
    return machine.emit_assembly(binding.parse_assembly(str(module)))


def spelled_out(vectors, name, result, *operands):
    builder, element = vectors.builder, I16 if "pmaddw" in name or "pmadd.wd" in name else I8
    *sums, first, second = operands
    count = dot.PROCESSOR.bits // element.width
    wide, group = ir.VectorType(I32, count), result.width // element.width
    first = (builder.sext if element is I16 else builder.zext)(vectors._cast(first, element), wide)
    products = builder.mul(first, builder.sext(vectors._cast(second, element), wide))
    for place in range(group):
        lanes = ir.Constant(ir.VectorType(I32, count // group), list(range(place, count, group)))
        sums.append(builder.shuffle_vector(products, products, lanes))
    total = sums[0]
    for other in sums[1:]:
        total = builder.add(total, other)
    return vectors._cast(total if result.width == 32 else builder.trunc(total, vectors._of(I16)), I32)


binding.initialize_native_target()
binding.initialize_native_asmprinter()
register = "zmm" if dot.PROCESSOR.bits == 512 else "ymm"
for are_words, names in (
    (False, ["vpdpbusd" if dot.PROCESSOR.vnni else "vpmaddubsw"]),
    (True, ["vpmaddwd", "vpdpwssd"]),
):
    assert any(register in line and name in line for line in assembly(are_words).splitlines() for name in names)

dot._Vectors._instruction = spelled_out
from optics.kernels.integers import IntegerMatrix, round_to_grid  # noqa: E402  # it reads the processor on import

random = np.random.default_rng(0)
planes = random.normal(size=(600, 2, 37)).astype(np.float32)
round_to_grid(planes)
matrix, uniform = IntegerMatrix(planes, np.zeros((2, 37), np.float32)), random.random((27, 600), np.float32)
levels = np.rint(255 * uniform) / 255
for x, tolerance in ((uniform.round(), 1e-6), (levels, 2e-6 if dot.PROCESSOR.vnni else 1e-4), (uniform, 1e-4)):
    out, wanted = np.empty((27, 37), np.float32), np.square(np.tensordot(x.astype(float), planes, 1)).sum(axis=1)
    assert matrix.intensity(x, out)
    assert abs(out - wanted).max() < tolerance * wanted.mean(), abs(out - wanted).max() / wanted.mean()
