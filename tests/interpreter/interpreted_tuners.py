"""Tuners that keep timings and winners in the ways that libraries do. `stored` stands for their disk."""

import torch
import triton
import triton.language as tl
from interpreter_worker import execute
from triton.runtime import Autotuner, KernelInterface

_BLOCKS = [1, 2, 4]
_DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def _count(out, BLOCK: tl.constexpr):
    tl.store(out, tl.load(out) + 1)
    tl.store(out + 1, BLOCK)


def _make(kind=Autotuner, **options):
    tuner = kind(_count, _count.arg_names, [triton.Config({"BLOCK": b}) for b in _BLOCKS], [], None, None, **options)
    tuner.stored = []
    return tuner


def _launch(kernel, times=1, **options):
    """How often the kernel ran, and its last block."""
    out = torch.zeros(2, dtype=torch.int32, device=_DEVICE)
    for _ in range(times):
        kernel[(1,)](out, **options)
    return out.tolist()


def _expect_turns(kernel, blocks=_BLOCKS, runs=4, times=1, **options):
    for pick, block in enumerate(blocks):
        execution = execute(lambda: _launch(kernel, times, **options), tuner_pick=pick)
        assert not execution.faults, execution.faults
        assert (execution.result, execution.tuner_configs) == ([runs, block], len(_BLOCKS))
    assert not getattr(kernel, "stored", None)


class _Logging(Autotuner):
    def _bench(self, *args, config, **kwargs):
        self.stored.append(super()._bench(*args, config=config, **kwargs))
        return self.stored[-1]

    def run(self, *args, label=None, **kwargs):
        result = super().run(*args, **kwargs)
        self.stored.append(self.best_config)
        return result


def overrides_get_their_own_arguments_but_no_timing_and_no_winner():
    _expect_turns(_make(_Logging), label="its own")


def nor_outside_a_call():
    tuner = _make(_Logging)
    assert _launch(tuner, times=2) == [5, 1]
    assert not tuner.stored and not tuner.cache


def a_key_is_tuned_once_in_a_call():
    _expect_turns(_make(), runs=5, times=2)


def a_single_config_after_pruning_gets_no_timing():
    tuner = _make(_Logging, prune_configs_by={"early_config_prune": lambda configs, *args, **kwargs: configs[2:]})
    execution = execute(lambda: _launch(tuner), tuner_pick=1)
    assert (execution.result, execution.tuner_configs, tuner.stored) == ([2, 4], 1, [])


class _CardsWinners:
    """It has a winner for every key, and can be neither written nor cleared."""

    def __contains__(self, key):
        return True

    def __getitem__(self, key):
        return triton.Config({"BLOCK": 2})


def a_cards_winner_is_left_alone_and_hides_no_config():
    tuner = _make()
    tuner.cache = _CardsWinners()
    _expect_turns(tuner)
    assert isinstance(tuner.cache, _CardsWinners)


def a_cache_that_was_loaded_to_be_saved_at_exit_stays_as_it_is():
    tuner = _make()
    tuner.cache |= (loaded := {("torch.int32",): tuner.configs[1], ("torch.int8",): tuner.configs[2]})
    _expect_turns(tuner)
    assert tuner.cache == loaded


class _OwnLoop(Autotuner):
    __hash__ = None

    def _bench(self, config, launch):
        return triton.testing.do_bench(lambda: launch(**config.kwargs))

    def run(self, *args, **kwargs):
        for config in self.configs:
            self.stored.append(self._bench(config, lambda **tuned: self.fn.run(*args, **kwargs, **tuned)))


def a_tuner_with_its_own_timer_gets_no_timing():
    _expect_turns(_make(_OwnLoop), runs=1)


class _Remembering(Autotuner):
    def _bench(self, *args, config, **kwargs):
        return [0.5 * config.kwargs["BLOCK"]] * 3


def a_cards_timings_hide_no_config():
    _expect_turns(_make(_Remembering), runs=1)


class _Choosy(Autotuner):
    def _bench(self, *args, config, **kwargs):
        return [float("inf")] * 3 if config.kwargs["BLOCK"] == 2 else super()._bench(*args, config=config, **kwargs)


def a_config_that_the_tuner_rules_out_never_runs():
    _expect_turns(_make(_Choosy), blocks=[1, 4, 4], runs=3)


class _Copy(KernelInterface):
    """Its hooks are unknown, so its trials are undone."""

    def __init__(self, fn, arg_names, configs, *rest):
        self.fn, self.arg_names, self.configs = fn, arg_names, configs

    def _bench(self, *args, config, **kwargs):
        return triton.testing.do_bench(lambda: self.fn.run(*args, **kwargs, **config.kwargs))

    def run(self, *args, **kwargs):
        self.stored += [self._bench(*args, config=config, **kwargs) for config in self.configs]


def a_copy_of_tritons_class_gets_no_timing():
    _expect_turns(_make(_Copy), runs=1)


class _Entry(KernelInterface):
    def __init__(self, fn):
        self.fn, self.kernel_cache = fn, ({},)

    def run(self, *args, **kwargs):
        if winner := self.kernel_cache[0]:
            self.fn.fn.run(*args, **kwargs, **winner)
        else:
            self.fn.run(*args, **kwargs)
            winner |= self.fn.best_config.kwargs


def a_wrapper_that_remembers_the_winner_forgets_it_between_calls():
    _expect_turns(_Entry(_make()), runs=5, times=2)


class _InBatches(Autotuner):
    """As triton-ascend's from 3.2.1, it never calls `_bench` for its trials."""

    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        self.stored.append(self._batch_bench(*args, configs=self.prune_configs(kwargs), **kwargs))

    def _batch_bench(self, *args, configs, **kwargs):
        return {config: self.fn.run(*args, **kwargs, **config.all_kwargs()) for config in configs}


def a_tuner_that_times_in_batches_gets_only_four_trials():
    tuner = _make(_InBatches)
    tuner.configs = [triton.Config({"BLOCK": block}) for block in range(1, 10)]
    execution = execute(lambda: _launch(tuner), tuner_pick=2)
    assert (execution.result, tuner.stored) == ([5, 3], []), execution
