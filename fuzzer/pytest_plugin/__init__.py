"""`pytest --npu-emulator`: runs Ascend tests with no card. See docs/pytest.md.

pytest imports this module in every session, so all that costs anything is in `emulation`.
"""

import pytest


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


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The last moment at which no conftest.py has imported torch, triton or torch_npu."""
    options = early_config.known_args_namespace
    if options.npu_emulator:
        from fuzzer.pytest_plugin.emulation import start

        start(early_config, options.npu_soc, warn_only=options.npu_checks == "warn")
