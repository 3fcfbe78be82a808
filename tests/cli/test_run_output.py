"""What a run prints fits one screen, however much it has to say."""

from commands import WITH_A_KERNEL, npufuzz, write

TARGET = """
@target(reference=lambda x: x, inputs=dict(x=Tensor("1", low=1, high=1)))
def {kind}_{number}(x):
    {body}
"""
BODIES = {"wrong": "idle[(1,)](); return -x", "idle": "return x"}


def test_a_run_with_much_to_say_is_short_and_puts_the_new_first(tmp_path):
    source = "".join(TARGET.format(kind=kind, number=n, body=BODIES[kind]) for kind in BODIES for n in range(12))
    file, corpus = write(tmp_path / "ops.py", source, WITH_A_KERNEL), ("--corpus", tmp_path / "corpus.db")
    options = ("--backend", "interpreter", "--cases", 1, "--jobs", 1, "--seed", 1, *corpus)

    first = npufuzz("run", file, *options)
    assert len((first.out + first.err).splitlines()) <= 50
    assert "24 targets ran" in first.out and "and 2 more: npufuzz list" in first.out
    assert "and 8 more (see --verbose)" in first.err and "More findings follow" in first.err

    *known, new = (each["id"] for each in npufuzz("list", "--json", *corpus).json["findings"])
    npufuzz("triage", *known, "confirmed", *corpus)
    second = npufuzz("run", file, "--only", "wrong*", *options)
    assert [line.split()[0] for line in second.out.splitlines() if " mismatch " in line] == [new]
    assert f"Findings: 1 new or regressed, 11 known. Next: npufuzz show {new}" in second.out.splitlines()[-1]
    assert "and 7 more" in second.out.splitlines()[-2] and not any(each in second.err for each in known)

    verbose = npufuzz("run", file, "--only", "wrong*", "--verbose", *options).out
    assert "kernels launched" in verbose and verbose.index(new) < min(map(verbose.index, known))
