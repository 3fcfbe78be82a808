"""Makes faulty copies of the bundled kernels."""

from fuzzer.bundled import KERNELS


def mutate(file, old, new, destination):
    source = (KERNELS / file).read_text()
    assert source.count(old) == 1, f"{file} has {old!r} {source.count(old)} times"
    destination.write_text(source.replace(old, new))
    return destination


def permuting_interleave(folder):
    """Stores each tile's rows in reverse."""
    return mutate("interleave.py", "targets, woven,", "targets, tl.flip(woven, 1),", folder / "permuting.py")
