"""`--npu-fuzz` collects targets as tests, and `--npu-emulator` runs Ascend tests with no card. See docs/pytest.md.

pytest imports this module in every session, so all that costs anything is in the others.
"""

import pytest

# Each is an option, and an ini setting that it overrides.
FUZZ_SETTINGS = {
    "time": ("SECONDS", "the search's budget for each target"),
    "cases": ("N", "the cases for each target; 0 only replays (default, with no budget given: 200 or 5 s)"),
    "seed": ("N", "a number, or random (default: 0)"),
    "corpus": ("FILE", "the SQLite file that keeps the findings (default: corpus/corpus.db under the rootdir)"),
    "findings": ("DIR", "a folder that `npufuzz save` wrote, to load first"),
    "backend": ("NAME", "auto, npu, emulator, cuda or interpreter (default: auto)"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npufuzz", "Triton kernels for Ascend, with no card")
    group.addoption("--npu-emulator", action="store_true", help="run Triton kernels on npufuzz's emulator")
    group.addoption(
        "--npu-checks",
        choices=("fail", "warn"),
        default="fail",
        help="whether a memory fault, a race or a refusal by the compiler fails the test (default) or is a warning",
    )
    group.addoption("--npu-soc", metavar="NAME", help="the chip to stand for (default: Ascend910B3)")
    group.addoption(
        "--npu-cann",
        metavar="8.5|9.0|9.1",
        help="the release of the compiler's later passes. With --npu-emulator, kernels then run at its last stage too",
    )
    group.addoption(
        "--npu-upstream",
        action="store_true",
        help="with --npu-emulator, run upstream Triton's IR and not the Ascend compiler's output",
    )
    purpose = "collect @target functions as tests, which replay stored findings and then fuzz"
    group.addoption("--npu-fuzz", action="store_true", default=None, help=purpose)
    group.addoption("--no-npu-fuzz", action="store_false", dest="npu_fuzz", default=None, help="override the ini file")
    parser.addini("npu_fuzz", purpose, type="bool", default=False)
    for name, (metavar, meaning) in FUZZ_SETTINGS.items():
        group.addoption(f"--npu-fuzz-{name}", metavar=metavar, help=meaning)
        parser.addini(f"npu_fuzz_{name}", meaning)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The last moment at which no conftest.py has imported torch, triton or torch_npu."""
    options = early_config.known_args_namespace
    if options.npu_emulator:
        from fuzzer.pytest_plugin.emulation import start
        from fuzzer.pytest_plugin.launched import Launched

        start(
            early_config,
            options.npu_soc,
            options.npu_cann,
            options.npu_upstream,
            warn_only=options.npu_checks == "warn",
        )
        early_config.pluginmanager.register(Launched(early_config), "npufuzz-launched")
        from fuzzer.backends.emulator import isolation  # It imports triton, which had to wait for the toolchain.

        isolation.install(lambda text: pytest.fail(text, pytrace=False))


def pytest_configure(config: pytest.Config) -> None:
    is_asked = config.getoption("npu_fuzz")
    if is_asked is None:
        is_asked = config.getini("npu_fuzz") or any(config.getoption(f"npu_fuzz_{name}") for name in FUZZ_SETTINGS)
    if is_asked:
        from fuzzer.pytest_plugin.collection import Fuzzing

        config.addinivalue_line("markers", "npu_fuzz: a @target function, collected by --npu-fuzz")
        config.pluginmanager.register(Fuzzing(config), "npufuzz-targets")
