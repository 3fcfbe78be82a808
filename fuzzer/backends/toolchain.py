"""Finds or installs the compilers, and names the folders that compiled kernels are cached in.

triton-ascend and upstream Triton both own the `triton` directory, so neither can be a plain dependency. Each goes into
a folder of its own, which only the processes that use it put on their path. Each release of the later passes has a
folder too. See docs/backends.md.
"""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping
from importlib import invalidate_caches, metadata
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fuzzer.backends import front_ends, releases
from fuzzer.backends.front_ends import ASCEND, UPSTREAM, FrontEnd
from fuzzer.errors import BackendUnavailable

PINNED = {ASCEND: "3.2.0", "pybind11": "3.1.0"}  # The front end. `releases` has the later passes.
PINNED_UPSTREAM = {UPSTREAM: "3.6.0"}  # Today's triton-ascend is built on it.
WHEELS_VARIABLE = "NPUFUZZ_WHEELS"
CACHE_VARIABLE = "NPUFUZZ_CACHE"

# What the vendor's pinned wheels are built for.
NEWEST_PYTHON = (3, 11)
GLIBC = (2, 28)

# They change the code that Triton generates, and triton-ascend leaves them out of its own cache key.
CODE_VARIABLES = (
    "TRITON_ALL_BLOCKS_PARALLEL",
    "TRITON_ASCEND_ARCH",
    "TRITON_DISABLE_FFTS",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_ENABLE_SANITIZER",
    "TRITON_ENABLE_TASKQUEUE",
    "TRITON_DEVICE_PRINT",
    "TRITON_F32_DEFAULT",
    "TRITON_NPU_COMPILER_PATH",
)
_whole: set[tuple[str, str]] = set()  # The distributions that this process has checked, by folder and record.


def ensure(announce: Callable[[str], None]) -> Path | None:
    """The folder that holds the pinned front end, installed on first use; None if the environment has its own."""
    if environment_suffices():
        return None
    if problem := front_end_problem():
        raise BackendUnavailable(problem)
    return _ensure(PINNED, "the Ascend compiler's front end", announce)


def ensure_upstream(announce: Callable[[str], None]) -> Path | None:
    """The same for upstream Triton. If it cannot be installed, the environment's own of any version will do."""
    has_own = has_own_upstream()
    if has_own and version(UPSTREAM) == PINNED_UPSTREAM[UPSTREAM]:
        return None
    try:
        return _ensure(PINNED_UPSTREAM, "upstream Triton", announce)
    except BackendUnavailable:
        if has_own:
            return None
        raise


def has_pinned_upstream() -> bool:
    return is_installed(PINNED_UPSTREAM) or (has_own_upstream() and version(UPSTREAM) == PINNED_UPSTREAM[UPSTREAM])


def has_own_upstream() -> bool:
    folder = package_folder("triton")
    return folder is not None and not (folder / "backends" / "ascend").is_dir()


@functools.cache
def front_end() -> FrontEnd:
    """Of the Triton that this process has imported."""
    if has_own_upstream():
        return front_ends.find(UPSTREAM, sys.modules["triton"].__version__)
    return front_ends.find(ASCEND, ascend_version())


def ascend_version() -> str:
    """Of the triton-ascend that the emulator and the `npu` back end use."""
    return (environment_suffices() and version(ASCEND)) or PINNED[ASCEND]


def ensure_later_passes(cann: str, announce: Callable[[str], None]) -> Path:
    """The folder of that release's programs, installed on first use."""
    own = bundled_later_passes(cann) or _own_later_passes(cann)
    return (own or _ensure(pins_of(cann), f"the later passes of CANN {cann}", announce) / "ascendnpuir") / "bin"


@functools.cache
def later_passes_problem(cann: str) -> str:
    """Why a release that is only wanted for comparison cannot be had. Installing it is tried once."""
    try:
        ensure_later_passes(cann, to_stderr)
    except BackendUnavailable as error:
        to_stderr(f"warning: findings are not checked under CANN {cann}: {error}")
        return str(error)
    return ""


def to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def pins_of(cann: str) -> dict[str, str]:
    return {releases.DISTRIBUTION: releases.RELEASES[cann]}


def has_later_passes(cann: str) -> bool:
    return bool(bundled_later_passes(cann) or _own_later_passes(cann)) or is_installed(pins_of(cann))


def bundled_later_passes(cann: str) -> Path | None:
    """Those in the environment's triton-ascend, which a card would use. They stand for the default release."""
    folder = package_folder("triton")
    if folder and cann == releases.default() and front_ends.find(ASCEND, ascend_version()).has_own_later_passes:
        bundled = folder / "backends" / "ascend" / "bishengir"
        return bundled if (bundled / "bin" / "bishengir-compile").exists() else None
    return None


def _own_later_passes(cann: str) -> Path | None:
    return package_folder("ascendnpuir") if version(releases.DISTRIBUTION) == releases.RELEASES[cann] else None


def _ensure(pins: Mapping[str, str], what: str, announce: Callable[[str], None]) -> Path:
    folder = private_folder(pins)
    if not is_installed(pins):
        if problem := platform_problem():
            raise BackendUnavailable(problem)
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.parent / "lock"):
                if not is_installed(pins):
                    announce(f"Installing {what} (up to 700 MB, once) into {folder}")
                    _install(pins, what, folder)
        except OSError as error:
            raise BackendUnavailable(
                f"cannot install {what} into {folder}: {error}. Set XDG_CACHE_HOME to a folder with room."
            ) from error
    return folder


def activate(upstream: bool = False) -> None:
    """Makes `import triton` give triton-ascend, or else upstream Triton. Call it before torch or triton is imported."""
    folder = ensure_upstream(to_stderr) if upstream else ensure(to_stderr)
    if folder is None or package_folder("triton") == folder / "triton":
        return
    if "triton" in sys.modules:
        raise BackendUnavailable("another Triton was imported before npufuzz could put its own on the path")
    os.environ["TRITON_BACKENDS_IN_TREE"] = "1"  # Or it looks for those of the environment's Triton too.
    sys.path.insert(0, str(folder))
    invalidate_caches()


def private_folder(pins: Mapping[str, str] = PINNED) -> Path:
    """Where these wheels live. Hypothesis parses every module outside a `site-packages`, hence the name."""
    python = "cpython-{}{}".format(*NEWEST_PYTHON) if releases.DISTRIBUTION in pins else sys.implementation.cache_tag
    name = "-".join([next(iter(pins)), *pins.values(), python, platform.machine()])
    return user_cache_path("npufuzz") / "toolchains" / name / "site-packages"


def is_installed(pins: Mapping[str, str] = PINNED) -> bool:
    """Whether the private folder is whole. Cache cleaners remove single files, so its being there is not enough."""
    found = list(metadata.distributions(path=[str(private_folder(pins))]))
    return len(found) == len(pins) and not any(map(_damaged_file, found))


def environment_suffices() -> bool:
    """Whether the importable Triton is an undamaged triton-ascend."""
    if triton_ascend_problem():
        return False
    return not front_ends.find(ASCEND, metadata.version(ASCEND)).needs_pybind11 or bool(version("pybind11"))


def version(distribution: str) -> str | None:
    """The installed version, or None. `triton.__version__` will not do: it reads 3.2.0 in later releases too."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def package_folder(name: str) -> Path | None:
    """The folder that importing a package would load, found without importing it."""
    spec = find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def triton_ascend_problem() -> str | None:
    """Why `import triton` would not give a working triton-ascend; None if it would."""
    if version("triton-ascend") is None:
        return "triton-ascend is not installed"
    distribution = metadata.distribution("triton-ascend")
    if damaged := _damaged_file(distribution):
        return f"triton-ascend's {damaged} was removed or overwritten, which upstream Triton's installer does"
    folder = package_folder("triton")
    if folder is None or not (folder / "backends" / "ascend").is_dir():
        return f"the Triton in {folder} comes before triton-ascend on the path"
    has_upstreams = (folder / "backends" / "nvidia" / "compiler.py").exists()
    if has_upstreams and front_ends.find(ASCEND, distribution.version).imports_every_backend:
        return f"upstream Triton and triton-ascend share {folder}"
    return None


def front_end_problem() -> str | None:
    """Why no Ascend front end can be had here, with the remedy; None if one can."""
    if environment_suffices():
        return None
    if sys.version_info[:2] > NEWEST_PYTHON and not platform_problem():
        wanted = _dotted(NEWEST_PYTHON)
        return (
            f"triton-ascend {PINNED[ASCEND]}, which npufuzz can install, has no build for Python "
            f"{_dotted(sys.version_info[:2])}. Install a newer triton-ascend, or use Python {wanted}."
        )
    return platform_problem()


def platform_problem() -> str | None:
    """Why none of the compilers can run here, with the remedy; None if they can."""
    if platform.system() != "Linux":
        return f"the Ascend compiler runs on Linux only, and this is {platform.system()}. Use a Linux container."
    library, release = platform.libc_ver()
    if library != "glibc" or tuple(map(int, release.split(".")[:2])) < GLIBC:
        found = f"{library} {release}" if library else "another C library"
        return (
            f"the Ascend compiler needs glibc {_dotted(GLIBC)} or later, and this system has {found}. Use a container."
        )
    return None


def cache_root() -> Path:
    """The folder above all compile caches."""
    moved = os.environ.get(CACHE_VARIABLE)
    return Path(moved).expanduser().absolute() if moved else user_cache_path("npufuzz") / "compiled"


def runtime_cache() -> Path:
    """For the native checks, which no compiler has a part in."""
    return _made(cache_root() / "runtime")


def compile_cache(backend: str, *settings: object, root: Path | None = None) -> Path:
    """The cache folder, made if need be, for one back end under one toolchain setting.

    The compilers' versions and their environment variables count as settings already; pass whatever else changes the
    generated code, such as the SoC or CANN's version. Call it after `activate`.
    """
    compilers = [version(name) for name in ("triton", "triton-ascend")]
    variables = [os.environ.get(name) for name in CODE_VARIABLES]
    digest = hashlib.sha256(repr((compilers, variables, [str(each) for each in settings])).encode()).hexdigest()
    return _made((root or cache_root()) / f"{backend}-{digest[:12]}")


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BackendUnavailable(f"cannot make the compile cache: {error}. Set {CACHE_VARIABLE} elsewhere.") from error
    return folder


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))


def _damaged_file(distribution: metadata.Distribution) -> str | None:
    """A file that is gone, or a library of another size. Edited Python files are the user's affair."""
    if (key := (str(distribution.locate_file("")), record := distribution.read_text("RECORD") or "")) in _whole:
        return None
    for line in record.splitlines():
        name, _, size = line.rsplit(",", 2)
        if name.startswith("..") or not size:
            continue
        path = Path(str(distribution.locate_file(name)))
        if not path.exists() or (name.endswith(".so") and path.stat().st_size != int(size)):
            return name
    _whole.add(key)
    return None


def _install(pins: Mapping[str, str], what: str, folder: Path) -> None:
    """Installs beside the folder and renames, so that an interrupted install is never taken for a whole one."""
    staging = folder.with_name("partial")
    shutil.rmtree(staging, ignore_errors=True)
    requirements = [f"{name}=={pinned}" for name, pinned in pins.items()]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--target", str(staging), *_source_options()]
    if releases.DISTRIBUTION in pins:  # Only its programs are used.
        options += ["--python-version", _dotted(NEWEST_PYTHON)]
    done = subprocess.run(
        [*_installer(), *options, *requirements], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        shutil.rmtree(staging, ignore_errors=True)
        reason = "\n".join(done.stderr.strip().splitlines()[-3:])
        raise BackendUnavailable(
            f"could not install {what}:\n{reason}\n"
            f"With no network, run `pip download --no-deps -d wheels {' '.join(requirements)}` on a like machine "
            f"and set {WHEELS_VARIABLE} to a copy of that folder."
        )
    shutil.rmtree(folder, ignore_errors=True)
    staging.rename(folder)


def _source_options() -> list[str]:
    wheels = os.environ.get(WHEELS_VARIABLE)
    if not wheels:
        return []
    if not Path(wheels).is_dir():
        raise BackendUnavailable(f"{WHEELS_VARIABLE} is {wheels!r}, which is not a folder")
    return ["--no-index", "--find-links", wheels]


def _installer() -> list[str]:
    """The start of an install command. An environment made by uv has no pip, but Python carries a wheel of it."""
    pip_options = ["install", "--no-user", "--disable-pip-version-check"]
    if package_folder("pip"):
        return [sys.executable, "-m", "pip", *pip_options]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    for wheel in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, str(wheel / "pip"), *pip_options]
    raise BackendUnavailable("installing the Ascend compiler needs pip or uv, and neither is here")
