"""Puts a wrapper in the place of one of torch's functions."""

from torch.jit._builtins import _find_builtin, _register_builtin


def substitute(owner: object, name: str, wrapper: object) -> None:
    """TorchScript knows torch's functions by identity, and would try to compile the source of a wrapper."""
    if operator := _find_builtin(getattr(owner, name, None)):
        _register_builtin(wrapper, operator)
    setattr(owner, name, wrapper)
