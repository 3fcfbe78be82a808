"""Sorts the texts of compiler and device errors into faults. tests/devices/logs/ holds an example of each."""

import re
from dataclasses import replace

from fuzzer.faults import Blame, CompileFailure, Fault, Kind, Stage

# Enough to tell assertions apart, and short enough for a table's cell.
_LONGEST_LINE = 200

# What varies between occurrences of one bug, in the order of removal.
_PARTICULARS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<![\w/])(?:\.{0,2}/)[\w.+-]+(?:/[\w.+@-]+)+(?::\d+)*", "PATH"),
        (r"\b(?:tensor|memref|vector)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", "TYPE"),
        (r"\b(?:torch\.|tl\.|triton\.language\.)?(?:b?float|u?int|fp|bf|[fiu]|[su]i)(?:1|8|16|32|64)\w*\b", "TYPE"),
        (r"\b(?:torch\.bool|Half|Float|Double|BFloat16|Long|Int|Short|Char|Byte|Bool)\b", "TYPE"),
        (r"%[\w#]+", "VALUE"),
        (r"constexpr\[([^\]]*)\]", r"\1"),
        (r"\b0x[0-9a-fA-F]+\b|-?\b(?:inf|nan)\b|(?<![\w.])-?\d+(?:\.\d+)?(?:e[+-]?\d+)?(?:x\d+)*\b", "N"),
        (r"[\[(]\s*(?:'?N'?,?\s*)*[\])]", "[N]"),
        (r"\s+", " "),
    )
]

_OVERFLOW = re.compile(r"\b(\w+) overflow, requires (\d+) bits while (\d+) bits available")
BUFFERS = {"ub": "UB", "cbuf": "L1", "cc": "L0C", "ca": "L0A", "cb": "L0B"}
_OUT_OF_RESOURCE = re.compile(r"out of resource: (.+?), Required: (\d+), Hardware limit: (\d+)")
_GRID = re.compile(r"grid should be less than 65536|coreDim.{0,40}(?:UINT16_MAX|is invalid)")
_NO_PROGRAMS = re.compile(r"grid is empty, and CANN|value 0 for parameter coreDim|coreDim must not equal 0")
# What stands for CANN's errors where there is no card.
EMPTY_GRID = "the grid is empty, and CANN refuses such a launch"
LARGE_GRID = "the grid should be less than 65536, and has {} programs"

_ASSERTION = re.compile(r"(?:(?<![\w.])([\w.]+):\d+: (.*?): )?Assertion [`'](.*)' failed")
_UNREACHABLE = re.compile(r"(?m)(?:^([^\n]*)\n)?UNREACHABLE executed(?: at \S*?([\w.]+):\d+)?")
_LLVM_ERROR = re.compile(r"LLVM ERROR: (.*)")
_SIGNAL = re.compile(r"PLEASE submit a bug report|died with <Signals\.\w+")
_DIAGNOSTIC = re.compile(r"\b(?:error|fatal) *: (.+)")
# Says that a stage failed or that CANN is absent, but not why the kernel was refused.
_NO_CAUSE = re.compile(r"hivmc|Failed to run \w+ .*pipeline|Failures have been detected|Internal Triton PTX")

# From torch_npu's NPUErrorCodes.h.
_NPU_CODES = {
    "507011": (Kind.CRASH, "model execution failed"),
    "507014": (Kind.HANG, "AI core timeout"),
    "507015": (Kind.CRASH, "AI core exception"),
    "507018": (Kind.CRASH, "AI CPU exception"),
    "507034": (Kind.HANG, "vector core timeout"),
    "507035": (Kind.CRASH, "vector core exception"),
    "507046": (Kind.HANG, "stream wait timeout"),
    "107019": (Kind.HANG, "task timeout"),
}
_NPU_CODE = re.compile(r"error code(?: is|:) ?(\d{6})")
# A code that starts with 1 blames the caller's arguments, and those with 61 are an operator's. Two are timeouts.
_REFUSED_ON_HOST = re.compile(r"(?!1070(?:19|20))(?:1\d{5}|\d61\d{3})")
_NPU_QUEUE = "The Inner error is reported as above"
# They come with a code and say more than it does. Only the first two concern the tensors' own memory.
_NPU_DETAILS = {
    "DDR address of the MTE instruction is out of range": Kind.OUT_OF_BOUNDS,
    "MTE instruction accesses an invalid GM address": Kind.OUT_OF_BOUNDS,
    "UB address accessed by the VEC instruction is not aligned": Kind.CRASH,
    "ub address out of bounds": Kind.CRASH,
}
_CUDA_ERROR = re.compile(r"(?:CUDA error|CUDA driver error|Triton Error \[CUDA\]): ([^\n]+)")
# Which of these a wild address gives depends only on where it lands.
_CUDA_WILD_ADDRESS = re.compile(r"illegal memory access|not supported on global/shared address space")
_CUDA_KINDS = {"timed out": Kind.HANG, "device-side assert": Kind.EXCEPTION}
_OUT_OF_MEMORY = re.compile(r"(?:NPU|CUDA)(?: error:|\]:)? out of memory|\bEL0004\b|Failed to allocate memory")


def generalize(text: str) -> str:
    """The text without paths, numbers, shapes and types."""
    for pattern, replacement in _PARTICULARS:
        text = pattern.sub(replacement, text)
    return text.strip()[:_LONGEST_LINE]


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:_LONGEST_LINE]


def is_out_of_memory(text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(text))


def limit_fault(text: str) -> Fault | None:
    """The fault if the text says that a kernel asked for more than the chip has."""
    if found := _OVERFLOW.search(text):
        buffer = BUFFERS.get(found[1], found[1])
        fault = _limit(f"{buffer} overflow", buffer, int(found[2]) // 8, int(found[3]) // 8, " bytes")
        return replace(fault, stage=Stage.LATER_PASSES)
    if found := _OUT_OF_RESOURCE.search(text):
        return _limit(f"out of {found[1]}", found[1], int(found[2]), int(found[3]), "")
    if found := _NO_PROGRAMS.search(text):
        return Fault(
            Kind.LIMIT,
            "empty grid",
            "the grid has no programs",
            details={"resource": "grid"},
            blame=Blame.KERNEL,
            evidence="up to triton-ascend 3.2.2, CANN refuses a launch of no programs: skip the launch",
            fatal="coreDim" in found[0],
        )
    if found := _GRID.search(text):
        return Fault(
            Kind.LIMIT,
            "grid too large",
            "the grid has more than 65535 programs",
            details={"resource": "grid", "available": 65535},
            blame=Blame.KERNEL,
            evidence="this triton-ascend launches at most 65535 programs; from 3.2.2 on, a plain kernel may have more",
            # Newer releases leave the check to the card's queue, which then fails.
            fatal=found[0].startswith("coreDim"),
        )
    return None


def _limit(signature: str, resource: str, needed: int, available: int, unit: str) -> Fault:
    return Fault(
        Kind.LIMIT,
        signature,
        f"{signature}: needs {needed}{unit}, and {available} are available",
        details={"resource": resource, "needed": needed, "available": available},
        blame=Blame.KERNEL,
        evidence="the compiler finds the kernel's tiles too large for this chip",
    )


def device_fault(text: str) -> Fault | None:
    """The fault if the text is an error of a card or its driver."""
    found = _CUDA_ERROR.search(text)
    return _cuda_fault(found[1].strip()) if found else _npu_fault(text)


def _cuda_fault(what: str) -> Fault:
    if what in ("invalid argument", "invalid configuration argument"):
        summary = "the driver refused the launch, as it does a grid with over 65535 programs along axis 1 or 2"
        return Fault(Kind.LIMIT, "launch refused", summary, fatal=True)
    if _CUDA_WILD_ADDRESS.search(what):
        return Fault(Kind.OUT_OF_BOUNDS, "device: illegal address", f"the GPU stopped: {what}", fatal=True)
    kind = next((kind for marker, kind in _CUDA_KINDS.items() if marker in what), Kind.CRASH)
    return Fault(kind, f"device: {generalize(what)}", f"the GPU stopped: {what}", fatal=True)


def _npu_fault(text: str) -> Fault | None:
    codes = _NPU_CODE.findall(text)
    if not codes and _NPU_QUEUE not in text:
        return None
    if _GRID.search(text) or _NO_PROGRAMS.search(text):
        return limit_fault(text)
    is_refusal = codes and all(map(_REFUSED_ON_HOST.fullmatch, codes))
    if is_refusal and _NPU_QUEUE not in text and not any(detail in text for detail in _NPU_DETAILS):
        return None
    code = next((each for each in codes if each in _NPU_CODES), codes[0] if codes else None)
    kind, what = _NPU_CODES.get(code or "", (Kind.CRASH, f"error {code}" if code else "a queued operation failed"))
    kind, what = next(((kind, detail) for detail, kind in _NPU_DETAILS.items() if detail in text), (kind, what))
    details: dict[str, object] = {"code": int(code)} if code else {}
    return Fault(kind, f"device: {what}", f"the card stopped: {what}", details=details, fatal=True)


def compiler_fault(log: str) -> Fault:
    """The fault for the output of a compile stage that failed after the kernel's Python was accepted."""
    fault = limit_fault(log) or _compiler_crash(log) or _refusal(log)
    return replace(fault, artifacts={"log": log})


def _compiler_crash(log: str) -> Fault | None:
    if found := _ASSERTION.search(log):
        # The same assertion in LLVM's casts guards every pass; the types that it was instantiated with differ.
        instance = re.search(r"\[.*\]$", found[2] or "")
        reason = f"assertion {found[3]} in {found[1] or 'the compiler'} {instance[0] if instance else ''}".strip()
        signature = reason
    elif found := _UNREACHABLE.search(log):
        message = (found[1] or "").strip()
        reason = f"unreachable code in {found[2] or 'the compiler'}" + (f": {message}" if message else "")
        signature = generalize(reason)
    elif found := _LLVM_ERROR.search(log):
        reason, signature = found[1], generalize(found[1])
    elif _SIGNAL.search(log):
        reason = signature = CompileFailure.SIGNAL.value
    else:
        return None
    return Fault(
        Kind.COMPILE_ERROR,
        f"{CompileFailure.CRASH}: {signature}",
        f"the compiler crashed: {first_line(reason)}",
        blame=Blame.COMPILER,
        evidence="no input, valid or not, should crash a compiler",
    )


def _refusal(log: str) -> Fault:
    causes = [cause for cause in _DIAGNOSTIC.findall(log) if not _NO_CAUSE.search(cause)]
    said = [line for line in log.splitlines() if line.strip() and not re.search(r"^///|encounters error|hivmc", line)]
    reason = first_line((causes or said or [CompileFailure.NO_REASON])[0])
    signature = f"{CompileFailure.REFUSED}: {generalize(reason)}"
    return Fault(Kind.COMPILE_ERROR, signature, f"the compiler refused the kernel: {reason}")


def advice_on_cuda(text: str) -> str:
    """An Ascend card fails in the same way."""
    is_for_cuda = re.search(r"assert .*\.is_cuda\b|not compiled with CUDA|Found no NVIDIA driver", text)
    return " (to run code that says cuda, import transfer_to_npu from torch_npu.contrib)" * bool(is_for_cuda)
