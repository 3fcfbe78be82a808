"""Small projects of elementwise targets, whose kernels a test rewrites between runs."""

from string import Template

from commands import HEADER, fuzz, npufuzz, write

PRELUDE = f"{HEADER}import triton\nimport triton.language as tl\n"
KERNEL = Template("""
$tuner
@triton.jit
def _$name(x, out, n, BLOCK: tl.constexpr):
    $at = $start + tl.arange(0, BLOCK)
    v = tl.load(x + $at, mask=$at < $loaded, other=0.0)
    tl.store(out + $at, $value, mask=$at < $stored)

def launch_$name(x):
    out = x.clone()$fresh
    _$name[$grid](x, out, len(x)$block)
    return out
""")
TARGET = Template("""
@target(reference=$reference, inputs=dict(N=Int($sizes), x=Tensor("N", low=-50, high=50)), $options)
def $name(x):
    return $result
""")
_USUAL = dict(tuner="", at="at", start="tl.program_id(0) * BLOCK", loaded="n", stored="n", fresh="", options="")
_USUAL |= dict(grid="(triton.cdiv(len(x), 32),)", block=", BLOCK=32", reference="lambda x: -x", sizes="2, 200")


def kernel(name, value="-v", **changes):
    """As it stands, it negates a vector correctly."""
    return KERNEL.substitute(_USUAL | changes, name=name, value=value)


def declaration(name, **changes):
    return TARGET.substitute(_USUAL | {"result": f"launch_{name}(x)"} | changes, name=name)


def negate(name, value="-v", **changes):
    return kernel(name, value, **changes) + declaration(name, **changes)


class Project:
    def __init__(self, root, full=()):
        self.full = full
        self.root, self.corpus = root, root / "corpus.db"
        write(root / "pyproject.toml", "", header="")

    def write(self, *parts, name="ops.py"):
        return write(self.root / name, "".join(parts), PRELUDE)

    def run(self, *options, path="ops.py", cases=30):
        return fuzz(self.root / path, self.corpus, *options, cases=cases, full=self.full)

    def call(self, *arguments):
        return npufuzz(*arguments, "--corpus", self.corpus, cwd=self.root)
