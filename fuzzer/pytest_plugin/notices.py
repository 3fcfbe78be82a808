"""What a person must see while it happens, such as the compiler's download, which pytest's capture would hide."""

import sys
from contextlib import nullcontext

import pytest


def say_at_once(config: pytest.Config, text: str) -> None:
    capture = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        print(f"npufuzz: {text}", file=sys.stderr, flush=True)
