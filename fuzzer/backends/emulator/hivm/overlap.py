"""Finds on-chip buffers that share bytes while both are in use: one reads what it wrote, but another wrote since."""

from fuzzer.backends.emulator.hivm.memory import Buffer, Ref


def _mask_in(buffer: Buffer, ref: Ref) -> int:
    shift = ref.low - buffer.start
    return ref.mask << shift if shift >= 0 else ref.mask >> -shift


def _catch_up(buffer: Buffer) -> None:
    writes = buffer.space.writes
    for other in writes[buffer.seen :] if buffer.written else ():
        is_near = other.low < buffer.end and other.high > buffer.start and other.buffer is not buffer
        if is_near and (lost := _mask_in(buffer, other) & buffer.written):
            buffer.lost |= lost
            buffer.rival = other.buffer
    buffer.seen = len(writes)


def note_write(ref: Ref, within: Ref | None = None) -> None:
    """`within` is a view whose other elements may be written next, with no further call."""
    buffer = ref.buffer
    _catch_up(buffer)
    buffer.written |= _mask_in(buffer, ref)
    if buffer.lost:
        buffer.lost &= ~_mask_in(buffer, within or ref)
    buffer.space.writes.append(ref)
    buffer.seen += 1


def overwriter(ref: Ref) -> Buffer | None:
    """The buffer that has spoilt what this read is to get."""
    buffer = ref.buffer
    _catch_up(buffer)
    return buffer.rival if buffer.lost and buffer.lost & _mask_in(buffer, ref) else None
