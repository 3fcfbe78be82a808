"""Says which function is the launcher of each kernel that a suite launched."""

from collections.abc import Iterator

from fuzzer.drafting.choosing import can_be_written, has_output
from fuzzer.drafting.observations import Observation
from fuzzer.drafting.records import Call, Callee, Opaque, leaves


def _is_backward(call: Call) -> bool:
    return call.callee.name.endswith(".backward")


def _is_test(call: Call) -> bool:
    is_named_so = call.callee.name.rpartition(".")[2].lstrip("_").startswith("test")
    return call.compares or (is_named_so and (call.callee.is_in_tests or not call.callee.origin))


class Launchers:
    def __init__(self, seen: Observation) -> None:
        calls = {call.serial: call for call in seen.calls}
        chains = {(launch.kernel, launch.within): None for launch in seen.launches}
        # A kernel that was compiled earlier can be launched with no JIT, and so with no record.
        unrecorded = [call for call in seen.calls if call.launched and call.outcome == "returned" and not call.launches]
        chains |= {(call.callee.name, (*call.within, call.serial)): None for call in unrecorded}
        every = [(kernel, [calls[each] for each in within if each in calls]) for kernel, within in chains]
        self._chains = [(kernel, chain) for kernel, chain in every if not any(map(_is_backward, chain))]
        self.refused: set[Callee] = set()

    def _launcher(self, chain: list[Call]) -> Callee | None:
        """The outermost in the library, or else in the tests."""
        able = [each for each in chain if can_be_written(each) and has_output(each) and not _is_test(each)]
        callees = [each.callee for each in able if each.callee not in self.refused]
        return min(callees, key=lambda callee: callee.is_in_tests, default=None)

    def outermost(self) -> list[Callee]:
        return list(dict.fromkeys(filter(None, (self._launcher(chain) for _, chain in self._chains))))

    def left_out(self) -> dict[str, str]:
        """Why, by the name of each launcher or kernel that has no target."""
        covered = {kernel for kernel, chain in self._chains if self._launcher(chain)}
        return dict(
            reason for kernel, chain in self._chains if kernel not in covered for reason in self._why(kernel, chain)
        )

    def _why(self, kernel: str, chain: list[Call]) -> Iterator[tuple[str, str]]:
        own = [each for each in chain if not _is_test(each)]
        if any(each.callee in self.refused for each in own):
            return
        if not own:
            yield kernel, "a test launches this kernel itself, with no launcher"
        elif not own[0].callee.origin:
            yield own[0].callee.name.rpartition(".")[2], "it is defined inside a function, so no target can import it"
        elif not can_be_written(own[0]):
            parts = ((name, leaf) for name, value in own[0].arguments.items() for leaf in leaves(value))
            name, opaque = next((name, leaf) for name, leaf in parts if isinstance(leaf, Opaque))
            yield own[0].callee.name, f"its argument {name} is a {opaque.what}, which cannot be written down"
        else:
            yield own[0].callee.name, "it returns nothing, and changes none of its arguments"
