"""Reads the options and ini settings of `--npu-fuzz`."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pytest
import typer

from fuzzer.backends import registry, releases, socs
from fuzzer.cli.options import duration
from fuzzer.corpus.store import DEFAULT_PATH
from fuzzer.errors import NpufuzzError

DEFAULT_SECONDS, DEFAULT_CASES = 5.0, 200

Value = TypeVar("Value")


@dataclass(frozen=True)
class FuzzSettings:
    seconds: float
    cases: float
    seed: int
    corpus: Path
    findings: Path | None
    backend: str
    soc: str
    cann: str | None


def read_settings(config: pytest.Config) -> FuzzSettings:
    def read(name: str, parse: Callable[[str], Value]) -> Value | None:
        given = config.getoption(f"npu_fuzz_{name}")
        text = str(given or config.getini(f"npu_fuzz_{name}")).strip()
        try:
            return parse(text) if text else None
        except (ValueError, NpufuzzError, typer.BadParameter) as error:
            raise pytest.UsageError(f"{f'--npu-fuzz-{name}' if given else f'npu_fuzz_{name}'}: {error}") from None

    def path(name: str) -> Path | None:
        """From where pytest was started, or from the ini file's folder."""
        is_given = config.getoption(f"npu_fuzz_{name}") or not config.inipath
        start = config.inipath.parent if config.inipath and not is_given else config.invocation_params.dir
        return read(name, lambda text: start / Path(text).expanduser())

    seconds, cases = read("time", duration), read("cases", _whole_number)
    if seconds is None and cases is None:
        seconds, cases = DEFAULT_SECONDS, DEFAULT_CASES
    if (findings := path("findings")) and not findings.is_dir():
        raise pytest.UsageError(f"{findings}: no such folder of saved findings")
    try:
        soc = socs.find(config.getoption("npu_soc") or socs.DEFAULT).name
    except NpufuzzError as error:
        raise pytest.UsageError(f"--npu-soc: {error}") from None
    try:
        cann = config.getoption("npu_cann") and releases.find(config.getoption("npu_cann"))
    except NpufuzzError as error:
        raise pytest.UsageError(f"--npu-cann: {error}") from None
    backend = read("backend", _backend) or registry.AUTO
    return FuzzSettings(
        seconds or math.inf,
        math.inf if cases is None else cases,
        read("seed", lambda text: secrets.randbelow(10**6) if text == "random" else _whole_number(text)) or 0,
        path("corpus") or config.rootpath / DEFAULT_PATH,
        findings,
        registry.EMULATOR.name if backend == registry.AUTO and config.getoption("npu_emulator") else backend,
        soc,
        cann,
    )


def _whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**63):
        raise ValueError(f"{text!r} is no whole number from 0 up")
    return int(text)


def _backend(name: str) -> str:
    registry.require_known(name)
    return name
