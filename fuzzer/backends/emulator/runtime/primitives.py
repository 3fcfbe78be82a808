"""Raw memory, the clock and indirect calls, for the native subset of Python."""

import time

from fuzzer.backends.emulator.native.subset import Primitive, inlined


def _accessors(bits: int) -> tuple[Primitive, Primitive]:
    widen, narrow = ("bitcast", "bitcast") if bits == 64 else ("zext", "trunc")
    locate = f"%base = inttoptr i64 %0 to ptr\n%at = getelementptr i{bits}, ptr %base, i64 %1"
    read = f"""{locate}
        %value = load i{bits}, ptr %at, align 1
        %wide = {widen} i{bits} %value to i64
        ret i64 %wide"""
    write = f"""{locate}
        %value = {narrow} i64 %2 to i{bits}
        store i{bits} %value, ptr %at, align 1
        ret i64 0"""
    return Primitive(f"load{bits}", read), Primitive(f"store{bits}", write)


# (base, index) and (base, index, value). Loops vectorise when the base stays put.
load8, store8 = _accessors(8)
load16, store16 = _accessors(16)
load32, store32 = _accessors(32)
load64, store64 = _accessors(64)

# (first, count, value): whether first <= value < first + count, in 32 bits, which is twice as wide in a vector.
within32 = Primitive(
    "within32",
    """%distance = sub i64 %2, %0
    %short = trunc i64 %distance to i32
    %count = trunc i64 %1 to i32
    %inside = icmp ult i32 %short, %count
    %wide = zext i1 %inside to i64
    ret i64 %wide""",
)

# (destination, source, bytes)
move_bytes = Primitive(
    "move_bytes",
    """%to = inttoptr i64 %0 to ptr
    %from = inttoptr i64 %1 to ptr
    call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %2, i1 false)
    ret i64 0""",
)

# (one, other, bytes)
same_bytes = Primitive(
    "same_bytes",
    """%one = inttoptr i64 %0 to ptr
    %other = inttoptr i64 %1 to ptr
    %order = call i32 @memcmp(ptr %one, ptr %other, i64 %2)
    %same = icmp eq i32 %order, 0
    %wide = zext i1 %same to i64
    ret i64 %wide""",
    "declare i32 @memcmp(ptr, ptr, i64)",
)

thread_nanoseconds = Primitive(
    "thread_nanoseconds",
    f"""%time = alloca [2 x i64]
    call i32 @clock_gettime(i32 {time.CLOCK_THREAD_CPUTIME_ID}, ptr %time)
    %both = load [2 x i64], ptr %time
    %seconds = extractvalue [2 x i64] %both, 0
    %rest = extractvalue [2 x i64] %both, 1
    %whole = mul i64 %seconds, 1000000000
    %sum = add i64 %whole, %rest
    ret i64 %sum""",
    "declare i32 @clock_gettime(i32, ptr)",
)

# (kernel, state, arena, arguments, x, y, z)
call_kernel = Primitive(
    "call_kernel",
    """%kernel = inttoptr i64 %0 to ptr
    call void %kernel(i64 %1, i64 %2, i64 %3, i64 %4, i64 %5, i64 %6)
    ret i64 0""",
)


@inlined
def load(base: int, index: int, size: int) -> int:
    if size == 4:
        return load32(base, index)
    if size == 2:
        return load16(base, index)
    return load8(base, index) if size == 1 else load64(base, index)


@inlined
def store(base: int, index: int, size: int, value: int) -> None:
    if size == 4:
        store32(base, index, value)
    elif size == 2:
        store16(base, index, value)
    elif size == 1:
        store8(base, index, value)
    else:
        store64(base, index, value)
