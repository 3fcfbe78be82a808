"""The balls behind the reference's tensors.

The reference handles ordinary tensors of the types it asked for, so `x.dtype`, `finfo`, bit views and `.item()` all
work. A ball hangs on the storage, laid out like it, so views and writes through views need no rules. A storage with no
shadow is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fuzzer.oracle.ball import UNKNOWN, Ball, unknown_where, widen


@dataclass
class _Shadow:
    dtype: torch.dtype
    content: Ball | Callable[[], Ball]  # A function, until some op needs the ball.
    settled: bool
    private: bool = False  # Its tensors are flat copies that partial writes change in place.


class Shadows:
    def __init__(self) -> None:
        self._of: WeakKeyDictionary[torch.UntypedStorage, _Shadow] = WeakKeyDictionary()
        self._deferred: list[_Shadow] = []

    def is_exact(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() not in self._of

    def is_settled(self, tensor: Tensor) -> bool:
        """Whether, as a result, it has exactly one right value."""
        shadow = self._of.get(tensor.untyped_storage())
        return shadow is None or shadow.settled

    def publish(self, ball: Ball, dtype: torch.dtype) -> Tensor:
        """A new tensor for the reference: the ball's value, rounded to `dtype` if it is a float."""
        tensor = ball.value.to(dtype if ball.value.is_floating_point() else ball.value.dtype, copy=True)
        if ball.error is not None or ball.pending:
            self.attach(tensor, ball)
        return tensor

    def attach(self, tensor: Tensor, ball: Ball) -> None:
        """Gives a ball to a tensor that fills its storage."""
        self._of[tensor.untyped_storage()] = _Shadow(
            tensor.dtype, _laid_out(ball, tensor.shape, tensor.stride()), ball.settled
        )

    def defer(self, tensor: Tensor, make: Callable[[], Ball], *, settled: bool) -> Tensor:
        """As `attach`, for a ball that is often never needed."""
        shape, stride = tensor.shape, tensor.stride()
        shadow = _Shadow(tensor.dtype, lambda: _laid_out(make(), shape, stride), settled)
        self._of[tensor.untyped_storage()] = shadow
        self._deferred.append(shadow)
        return tensor

    def ball(self, tensor: Tensor) -> Ball:
        shadow = self._of.get(tensor.untyped_storage())
        if shadow is None:
            return Ball(_wide(tensor))
        whole = _content(shadow)

        def part(of: Tensor) -> Tensor:
            view = _view(of, tensor)
            return view.clone() if shadow.private else view

        if shadow.dtype is tensor.dtype:
            error = None if whole.error is None else part(whole.error)
            return Ball(part(whole.value), error, whole.pending, shadow.settled)
        # A view of the bits: they are right where the value was sure, and otherwise may be anything.
        if whole.error is None or shadow.settled:
            return Ball(_wide(tensor))
        if shadow.dtype.itemsize == tensor.dtype.itemsize:
            return Ball(_wide(tensor), unknown_where(part(whole.error) != 0))
        return Ball(_wide(tensor), torch.full(tensor.shape, UNKNOWN, dtype=torch.float64))

    def before_write(self) -> None:
        """Deferred balls are made from their operands, so they must be made before any tensor changes."""
        for shadow in self._deferred:
            _content(shadow)
        self._deferred.clear()

    def write(self, target: Tensor, source: Tensor) -> None:
        """`target.copy_(source)` for tensors of one dtype."""
        self.before_write()
        if self.is_exact(source) and self.is_exact(target):
            target.copy_(source)
            return
        ball = self.ball(source)
        value = ball.value.expand(target.shape).clone()
        target.copy_(source)
        if not (target.is_contiguous() and target.nbytes == target.untyped_storage().nbytes()):
            self._write_part(target, Ball(value, ball.error, ball.pending))
        elif self.is_exact(source):
            del self._of[target.untyped_storage()]
        else:
            self.attach(target, Ball(value, ball.error, ball.pending, ball.settled))

    def _write_part(self, target: Tensor, ball: Ball) -> None:
        storage = target.untyped_storage()
        shadow = self._of.get(storage)
        if shadow is None or not shadow.private or shadow.dtype is not target.dtype:
            old = self.ball(whole_storage(target))
            copy = Ball(old.value.clone(), None if old.error is None else old.error.clone(), old.pending)
            shadow = self._of[storage] = _Shadow(target.dtype, copy, settled=False, private=True)
        whole = _content(shadow)
        whole.pending |= ball.pending
        _view(whole.value, target).copy_(ball.value)
        if whole.error is None and ball.error is not None:
            whole.error = torch.zeros(whole.value.shape, dtype=torch.float64)
        if whole.error is not None:
            _view(whole.error, target)[...] = 0.0 if ball.error is None else ball.error


def whole_storage(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)


def _wide(tensor: Tensor) -> Tensor:
    tensor = tensor.detach() if tensor.requires_grad else tensor
    # A copy even of float64 and integers, since the reference may yet write to its tensor.
    return widen(tensor) if tensor.is_floating_point() and tensor.dtype is not torch.float64 else tensor.clone()


def _content(shadow: _Shadow) -> Ball:
    if not isinstance(shadow.content, Ball):
        shadow.content = shadow.content()
    return shadow.content


def _view(whole: Tensor, like: Tensor) -> Tensor:
    return whole.as_strided(like.shape, like.stride(), like.storage_offset())


def _laid_out(ball: Ball, shape: torch.Size, stride: tuple[int, ...]) -> Ball:
    def arrange(tensor: Tensor) -> Tensor:
        if tensor.shape == shape and tensor.stride() == stride and not tensor.storage_offset():
            return tensor
        return torch.empty_strided(shape, stride, dtype=tensor.dtype).copy_(tensor)

    return Ball(arrange(ball.value), None if ball.error is None else arrange(ball.error), ball.pending)
