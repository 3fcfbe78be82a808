"""The device guard that torch asks for, and a way round its one trap.

When a backward hook raises, torch calls the guard from a destructor with that error still pending, and a Python call
in that state aborts the process. So the guard takes the error out of the way, and the backward pass raises it again.
"""

import ctypes
from typing import Any

import torch

_TYPE = torch._C._autograd.DeviceType.PrivateUse1
_raise_pending = ctypes.pythonapi.PyErr_Occurred  # ctypes raises whatever is pending after a call.
_taken: list[BaseException] = []


class Guard(torch._C._acc.DeviceGuard):
    def type_(self) -> Any:
        try:
            _raise_pending()
        except BaseException as error:
            _taken.append(error)
        return _TYPE


class Engine(torch._C._ImperativeEngine):
    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        _taken.clear()
        try:
            return super().run_backward(*args, **kwargs)
        except SystemError:  # torch found no error to raise.
            if not _taken:
                raise
        raise _taken.pop()
