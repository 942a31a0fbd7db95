"""Turns arithmetic that is written in Python into vector code for this processor, through LLVM.

Running the Python only records it, as LLVM's intermediate representation. So an ordinary `for` is
unrolled, and one over `Code.range` becomes a loop. NumPy needs a pass over memory for each step of
a layer, which takes about half as long again, and a C extension would need a wheel for each system.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from math import factorial, log
from typing import Any, NamedTuple

import numpy as np

INTEGER, POINTER = "i64", "ptr"
_ELEMENTS: dict[np.dtype, str] = {np.dtype(np.uint8): "i8", np.dtype(np.float32): "float"}
_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_compiling = threading.Lock()
_engines: list[object] = []  # code lives as long as its engine


def vector(lanes: int) -> str:
    """LLVM splits it over several registers where they are narrower."""
    return f"<{lanes} x float>"


class Processor(NamedTuple):
    name: str
    features: str  # in LLVM's form, such as "+avx2,-avx512f"

    @classmethod
    @cache
    def here(cls) -> "Processor":
        from llvmlite import binding

        return cls(binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())

    @property
    def lanes(self) -> int:
        """The floats in a register, or in two where registers have only four."""
        return 16 if "+avx512f" in self.features else 8


@dataclass(frozen=True)
class Value:
    """An integer, a vector of floats, or a pointer. Adding to a pointer counts floats."""

    code: "Code"
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: "Value | float") -> "Value":
        if self.type == POINTER:
            offset = self.code.constant(INTEGER, other)
            return self.code.emit(POINTER, f"getelementptr float, {self}, {offset}")
        return self._arithmetic("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self if other == 1 else self._arithmetic("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._arithmetic("div", other)

    def halved(self) -> "Value":
        """An integer's half, rounded down."""
        return self._arithmetic("ashr", 1)

    def _arithmetic(self, operation: str, other: "Value | float") -> "Value":
        # `contract` lets a product and a sum become one fused multiply-add.
        operation = operation if self.type == INTEGER else f"f{operation} contract"
        other = self.code.constant(self.type, other)
        return self.code.emit(self.type, f"{operation} {self}, {other.name}")

    def at_least(self, least: "Value | float") -> "Value":
        return self.if_less(least, least, self)

    def at_most(self, most: "Value | float") -> "Value":
        return self.code.constant(self.type, most).if_less(self, most, self)

    def if_less(self, other: "Value | float", then: "Value | float", otherwise: "Value") -> "Value":
        other, then = (self.code.constant(self.type, each) for each in (other, then))
        compare = "icmp slt" if self.type == INTEGER else "fcmp olt"
        truth = "i1" if self.type == INTEGER else self.type.replace("float", "i1")
        is_less = self.code.emit(truth, f"{compare} {self}, {other.name}")
        return self.code.emit(self.type, f"select {is_less}, {then}, {otherwise}")

    def exp2(self) -> "Value":
        """Within 3e-7 of itself, for exponents from -126 to 127."""
        code, words = self.code, self.type.replace("float", "i32")
        # This sum is rounded to a whole number, which its lowest bits then hold.
        shifted = self + 1.5 * 2**23
        fraction, power = self - (shifted - 1.5 * 2**23), code.constant(self.type, 0)
        for order in reversed(range(7)):
            power = power * fraction + log(2) ** order / factorial(order)
        whole, bits = (code.emit(words, f"bitcast {each} to {words}") for each in (shifted, power))
        exponent = code.emit(words, f"shl {whole}, splat (i32 23)")
        bits = code.emit(words, f"add {bits}, {exponent.name}")
        return code.emit(self.type, f"bitcast {bits} to {self.type}")

    def part(self, first: int, lanes: int) -> "Value":
        chosen = ", ".join(f"i32 {first + lane}" for lane in range(lanes))
        return self.code.emit(
            vector(lanes), f"shufflevector {self}, {self}, <{lanes} x i32> <{chosen}>"
        )

    def __getitem__(self, index: "Value | int") -> "Value":
        """An entry of the table of integers that this points to."""
        index = self.code.constant(INTEGER, index)
        entry = self.code.emit(POINTER, f"getelementptr {INTEGER}, {self}, {index}")
        return self.code.emit(INTEGER, f"load {INTEGER}, {entry}")

    def load(self, lanes: int) -> "Value":
        return self.code.emit(vector(lanes), f"load {vector(lanes)}, {self}, align 4")

    def broadcast(self, lanes: int) -> "Value":
        """The float that this points to, in every lane."""
        one, firsts = self.load(1), f"<{lanes} x i32> zeroinitializer"
        return self.code.emit(vector(lanes), f"shufflevector {one}, {one}, {firsts}")

    def store(self, value: "Value") -> None:
        self.code.lines.append(f"store {value}, {self}, align 4")

    def gather(self, indices: Sequence["Value"], dtype: np.dtype) -> "Value":
        """These entries of the bytes or floats that this points to, as a vector of floats."""
        code, element, lanes = self.code, _ELEMENTS[dtype], len(indices)
        result = Value(code, f"<{lanes} x {element}>", "poison")
        for lane, index in enumerate(indices):
            entry = code.emit(POINTER, f"getelementptr {element}, {self}, {index}")
            one = code.emit(element, f"load {element}, {entry}")
            result = code.emit(result.type, f"insertelement {result}, {one}, i32 {lane}")
        if element == "float":
            return result
        return code.emit(vector(lanes), f"uitofp {result} to {vector(lanes)}")

    def scatter(self, indices: Sequence["Value"], dtype: np.dtype, values: "Value") -> None:
        """Bytes are rounded and clipped. Where an index is repeated, its first lane is kept."""
        code, element, lanes = self.code, _ELEMENTS[dtype], len(indices)
        if element != "float":
            # From 2**23 on floats are whole, so the sum is rounded and the byte is its lowest.
            values, words = values.at_least(0).at_most(255) + 2**23, f"<{lanes} x i32>"
            values = code.emit(words, f"bitcast {values} to {words}")
            values = code.emit(f"<{lanes} x i8>", f"trunc {values} to <{lanes} x i8>")
        for lane in reversed(range(lanes)):
            entry = code.emit(POINTER, f"getelementptr {element}, {self}, {indices[lane]}")
            one = code.emit(element, f"extractelement {values}, i32 {lane}")
            code.lines.append(f"store {one}, {entry}")

    def prefetch(self) -> None:
        """Into the second-level cache. It is harmless beyond an array's end."""
        self.code.lines.append(f"call void @llvm.prefetch.p0({self}, i32 0, i32 2, i32 1)")


class Code:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines, self._numbers, self._block = ["start:"], count(), "start"

    def emit(self, result: str, instruction: str) -> Value:
        value = self._fresh(result)
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def constant(self, kind: str, number: Value | float) -> Value:
        if isinstance(number, Value):
            return number
        if kind == INTEGER:
            return Value(self, kind, str(number))
        # LLVM spells a float as the bits of the double that equals it.
        bits = np.float64(np.float32(number)).view(np.uint64)
        return Value(self, kind, f"splat (float 0x{bits:016X})")

    def range(
        self, stop: Value | int, step: Value | int = 1, sums: list[Value] | None = None
    ) -> Iterator[Value]:
        """A loop from 0 that runs at least once. What its body puts in `sums` is carried on."""
        sums, before = sums or [], self._block
        firsts = [self.constant(INTEGER, 0), *sums]
        index, *sums[:] = carried = [self._fresh(each.type) for each in firsts]
        body, after = (f"block{next(self._numbers)}" for _ in range(2))
        self.lines += [f"br label %{body}", f"{body}:"]
        self._block, top = body, len(self.lines)
        yield index
        lasts = [index + step, *sums]
        goes_on = self.emit("i1", f"icmp slt {lasts[0]}, {self.constant(INTEGER, stop).name}")
        end = self._block
        self.lines[top:top] = (
            f"{each.name} = phi {each.type} [{first.name}, %{before}], [{last.name}, %{end}]"
            for each, first, last in zip(carried, firsts, lasts, strict=True)
        )
        self.lines += [f"br {goes_on}, label %{body}, label %{after}", f"{after}:"]
        self._block = after

    def _fresh(self, kind: str) -> Value:
        return Value(self, kind, f"%v{next(self._numbers)}")


def build(
    record: Callable[[Code, Any, Value, Value], None],
    arguments: Callable[..., Any],
    processor: Processor,
) -> int:
    """The address of a kernel, which takes a table from `pack`, a piece's number and scratch.

    `arguments` is a named tuple's class, and may hold others. Its arrays and floats reach `record`
    as pointers.
    """
    code, places = Code(), count()
    table, piece, scratch = parameters = [
        Value(code, kind, name)
        for kind, name in [(POINTER, "%table"), (INTEGER, "%piece"), (POINTER, "%scratch")]
    ]

    def unpack(field: Any) -> Any:
        if issubclass(field, tuple):
            return field(*map(unpack, field.__annotations__.values()))
        entry, kind = table + 2 * next(places), INTEGER if field is int else POINTER
        return entry if field is float else code.emit(kind, f"load {kind}, {entry}")

    record(code, unpack(arguments), piece, scratch)
    head = f"define void @kernel({', '.join(map(str, parameters))}) nounwind {{"
    declared = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
    return compile_ir("\n".join([declared, head, *code.lines, "ret void }"]), processor)


def built_once(make: Callable[..., int]) -> Callable[..., int]:
    """Caches kernels, under a lock: the threads of a first image all want the same one at once."""
    cached, lock = cache(make), threading.Lock()

    def kernel(*arguments: Any) -> int:
        with lock:
            return cached(*arguments)

    return kernel


def pack(arguments: Any) -> np.ndarray:
    """A named tuple as 8 bytes for each field. The caller must keep its arrays alive."""
    fields = list(_fields(arguments))
    table = np.zeros(len(fields), np.int64)
    for index, (kind, value) in enumerate(fields):
        if kind is float:
            table.view(np.float32)[2 * index] = value
        else:
            table[index] = value if kind is int else value.ctypes.data
    return table


def _fields(arguments: Any) -> Iterator[tuple[type, Any]]:
    """Each one's declared type and its value, with those of nested tuples in their place."""
    for kind, value in zip(type(arguments).__annotations__.values(), arguments, strict=True):
        yield from _fields(value) if issubclass(kind, tuple) else [(kind, value)]


def call(kernel: int, arguments: Any) -> None:
    """Runs a kernel that has no pieces and no scratch on this thread, without the GIL."""
    table = pack(arguments)
    _Kernel(kernel)(table.ctypes.data, 0, None)


def compile_ir(text: str, processor: Processor) -> int:
    """The address of the function that is named `kernel`."""
    from llvmlite import binding

    with _compiling:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine(*processor, jit=True)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(text), machine)
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address("kernel"))
