"""What the targets for liger-kernel share. Its ops come from `liger_kernel.ops`, which picks the Ascend ones itself."""

from fuzzer import Choice, Int, Tensor

# More rows than twice any chip's vector cores, so that a program of a persistent grid gets several.
ROWS = Int(1, 160)
WIDTH = Int(1, 100_000)
FLOATS = Choice("float32", "bfloat16", "float16")
IGNORED = -100
MASKED = float("-inf")


def activations(shape, layout="contiguous"):
    return Tensor(shape, "T", layout=layout, low=-100, high=100)


def parameters(shape, optional=False):
    return Tensor(shape, "T", low=-4, high=4, optional=optional)


def logits(shape, masked=True):
    """Masked as a restricted vocabulary or a causal mask leaves them."""
    return Tensor(shape, "T", low=-50, high=50, also=(MASKED,) if masked else ())


def with_one_unmasked(scores):
    """A row that is masked whole has no distribution, so its last logit is let through."""
    scores = scores.clone()
    scores[(scores == MASKED).all(-1), -1] = 0
    return scores
