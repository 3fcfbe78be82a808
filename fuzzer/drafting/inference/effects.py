"""What the launcher does besides returning: the inputs that it changes, and those that it gives gradients for."""

from collections.abc import Iterator, Sequence

from fuzzer.drafting.inference.columns import Column
from fuzzer.drafting.inference.pairing import Pairing
from fuzzer.drafting.inference.sheet import Entry, Sheet, literal, sequence
from fuzzer.drafting.records import Call, Group, Opaque, TensorSeen, tensors


def changed_columns(columns: Sequence[Column], calls: Sequence[Call]) -> list[Column]:
    """When one tensor was passed twice, the change is put down to one of them: the later, unless other calls tell."""
    events = []
    for index, call in enumerate(calls):
        for view in call.changed:
            events.append([each for each in columns if index in each.tensors and each.tensors[index].view == view])
    changed: set[Column] = set()
    for aliases in sorted(filter(None, events), key=len):
        changed |= {aliases[-1]} if changed.isdisjoint(aliases) else set()
    return [each for each in columns if each in changed]


def paths(result: object, path: str = "") -> Iterator[str]:
    """To each tensor in it. That of a value which the oracle cannot take ends in a question mark."""
    if isinstance(result, Group):
        for key, item in result.items:
            yield from paths(item, path + (f"[{key!r}]" if isinstance(result.maker, str) else f".{key}"))
    elif isinstance(result, TensorSeen | Opaque):
        yield path + "?" * isinstance(result, Opaque)


def add_gradients(columns: Sequence[Column], calls: Sequence[Call], sheet: Sheet) -> None:
    wanting = [each.name for each in columns if any(tensor.requires_grad for tensor in each.tensors.values())]
    if wanting and any(tensor.requires_grad for call in calls for tensor in tensors(call.result)):
        guess = f"The gradients for {', '.join(wanting)} are compared too, since they required one."
        sheet.keywords["gradients"] = Entry(literal(tuple(wanting)), guess=guess)
    elif calls[0].callee.name.endswith(".apply"):
        sheet.guesses.append("No call required a gradient, so the backward pass is not tested: see `gradients`.")


def references_body(
    call: str, changed: list[Column], calls: Sequence[Call], pairing: Pairing, its_calls: Sequence[Call], sheet: Sheet
) -> list[str]:
    """Adds `writes` and `scratch`, and has the reference put its result where the launcher does."""
    if not changed:
        return [f"return {call}"]
    its_own = _changed_by_reference(pairing, its_calls)
    unknown = [] if its_calls else [each for each in changed if each in pairing.columns]
    returned = _returned(changed, calls)
    copied: list[Column] = []
    if returned is not None and not set(changed) <= its_own:
        count = max((len(tensors(each.result)) for each in its_calls), default=len(changed))
        outputs = [each for each in changed if each not in its_own]
        copied = (returned or outputs)[:count]
    written = [each for each in changed if each in (*its_own, *unknown, *copied)]
    if written:
        sheet.keywords["writes"] = Entry(literal(tuple(each.name for each in written)), "changed in place")
    if scratch := [each.name for each in changed if each not in written]:
        guess = f"The launcher may overwrite {', '.join(scratch)}: it did, and the reference did not."
        sheet.keywords["scratch"] = Entry(literal(tuple(scratch)), guess=guess)
    if not copied:
        return [f"return {call}"]
    names = [each.name for each in copied]
    sheet.guesses.append(f"What the reference returns is what the launcher leaves in {', '.join(names)}.")
    if len(copied) > 1:
        loop = [f"for written, value in zip({sequence(names)}, {call} or ()):", "    written.copy_(value)"]
        return loop + [f"return {', '.join(names)}"] * bool(returned)
    unless = [f"{names[0]} is None"] * (None in copied[0].values) + ["result is None"] * bool(unknown)
    if unless:
        return [f"result = {call}", f"return result if {' or '.join(unless)} else {names[0]}.copy_(result)"]
    return [f"return {names[0]}.copy_({call})"]


def _changed_by_reference(pairing: Pairing, its_calls: Sequence[Call]) -> set[Column]:
    def is_changed(name: str) -> bool:
        return any(each.view in call.changed for call in its_calls for each in tensors(call.arguments.get(name)))

    return set(Pairing({name: node for name, node in pairing.given.items() if is_changed(name)}).columns)


def _returned(changed: list[Column], calls: Sequence[Call]) -> list[Column] | None:
    """The changed inputs that the launcher returns, in order. None if it returns a tensor of its own."""
    index, call = next((index, call) for index, call in enumerate(calls) if call.changed)
    by_address = {each.tensors[index].address: each for each in reversed(changed) if index in each.tensors}
    found = [by_address.get(tensor.address) for tensor in tensors(call.result)]
    return None if None in found else list(filter(None, found))
