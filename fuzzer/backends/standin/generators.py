"""The `npu` device's random generators. Their state is Philox's seed and offset, which a library's kernels use.

torch's own operators draw from the CPU's algorithm, so after one seed both sides get the same numbers.
"""

import struct
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import torch
from typing_extensions import Self

from fuzzer.backends.standin.allocator import CPU, NPU

_Host: Any = torch._C.Generator
_STATE = struct.Struct("Qq")
_MOST_KEPT_STREAMS = 256
# An operator is given another Python object for the same generator.
_by_handle: weakref.WeakValueDictionary[int, "Generator"] = weakref.WeakValueDictionary()
# Where the CPU's algorithm stood in each state that was handed out, since the state alone does not say.
_streams: dict[bytes, torch.Tensor] = {}


class Generator(torch._C.Generator):
    device = NPU

    def __new__(cls) -> Self:
        made: Self = _Host.__new__(cls)
        _by_handle[made._cdata] = made  # type: ignore[attr-defined]
        return made.manual_seed(_Host.initial_seed(made))

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    def manual_seed(self, seed: int) -> Self:
        _Host.manual_seed(self, seed)
        self._seed, self._offset, self._has_drawn = _Host.initial_seed(self), 0, False
        return self

    def seed(self) -> int:
        return self.manual_seed(_Host.seed(self)).initial_seed()

    def initial_seed(self) -> int:
        return int(self._seed)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Self:
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        self._offset = offset
        stream = _streams.get(_STATE.pack(self._seed, offset))
        self._has_drawn = stream is not None
        if stream is None:
            _Host.manual_seed(self, hash((self._seed, offset)) if offset else self._seed)
        else:
            _Host.set_state(self, stream)
        return self

    def get_state(self) -> torch.Tensor:
        state = _STATE.pack(self._seed, self._offset)
        if self._has_drawn:
            _streams[state] = _Host.get_state(self)
            if len(_streams) > _MOST_KEPT_STREAMS:
                del _streams[next(iter(_streams))]
        return torch.frombuffer(bytearray(state), dtype=torch.uint8)

    def set_state(self, state: torch.Tensor) -> Self:
        if (state.dtype, state.device, state.numel()) != (torch.uint8, CPU, _STATE.size):
            raise RuntimeError(f"RNG state must be {_STATE.size} bytes on the CPU: a seed and an offset")
        self._seed, offset = _STATE.unpack(bytes(state.flatten().tolist()))
        return self.set_offset(offset)

    __setstate__ = set_state  # type: ignore[assignment]

    def clone_state(self) -> "Generator":
        return Generator().set_state(self.get_state())

    def draw(self, operator: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Lends its stream to the CPU's default generator, since some operators take no other."""
        hosts = torch.default_generator.get_state()
        torch.default_generator.set_state(_Host.get_state(self))
        try:
            result = operator(*args, **kwargs)
            stream = torch.default_generator.get_state()
        finally:
            torch.default_generator.set_state(hosts)
        # The step follows the stream, so that two histories do not meet in one state.
        self._offset += 4 * (1 + zlib.crc32(stream.numpy().data) % 2**16)
        self._has_drawn = True
        _Host.set_state(self, stream)
        return result


default = Generator()


def drawing_from(given: list[torch.Generator]) -> Callable[..., Any]:
    """The `draw` of the generator that an operator was given, if any."""
    generator = _by_handle.get(given[0]._cdata) if given else default  # type: ignore[attr-defined]
    if generator is None:
        raise RuntimeError("Expected a 'npu' device type for generator but found 'cpu'")
    return generator.draw
