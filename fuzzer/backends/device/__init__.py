"""The back ends that run on real cards: `npu` and `cuda`, on one shared path."""
