"""Launchers that keep, or break in one way each, a contract of three rules."""

from fuzzer import Int, Tensor, target

checked = target(
    reference=lambda x, out, N: out[:N].copy_(x),
    inputs=dict(
        N=Int(0, 3000), room=Int(0, 3000), step=Int(1, 40), x=Tensor("N", "int32"), out=Tensor("room", "int32")
    ),
    writes=("out",),
    rejects=dict(empty=lambda N: N == 0, cramped=lambda N, room: room < N, unaligned=lambda step: step % 8),
)


def _copy(x, out, refuse):
    if refuse:
        raise ValueError("bad call")
    count = min(len(x), len(out))
    return out[:count].copy_(x[:count])


@checked
def keeps_it(x, out, step):
    return _copy(x, out, not len(x) or len(out) < len(x) or step % 8)


@checked
def lets_one_short_through(x, out, step):
    return _copy(x, out, not len(x) or len(out) < len(x) - 1 or step % 8)


@checked
def refuses_an_exact_fit(x, out, step):
    return _copy(x, out, not len(x) or len(out) <= len(x) or step % 8)


@checked
def writes_before_refusing(x, out, step):
    _copy(x, out, False)
    return _copy(x, out, not len(x) or len(out) < len(x) or step % 8)
