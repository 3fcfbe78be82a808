# Each goal does its own set-up. PYTHON names the interpreter; ARGS goes on to the command.
VENV := .venv
READY := $(VENV)/.ready
LIBRARIES := $(VENV)/.libraries
UPSTREAM := $(VENV)/upstream
IS_311 := import sys; sys.exit(sys.version_info[:2] != (3, 11))
CANDIDATES := python3.11 python3 python /usr/bin/python3.11 "$$HOME"/.pyenv/versions/3.11*/bin/python "$$(uv python find 3.11 2>/dev/null)"

.PHONY: fuzz test lint

fuzz: $(READY)
	$(VENV)/bin/npufuzz run $(ARGS)

# The tests start hundreds of processes, and where PYTHONDONTWRITEBYTECODE is set each would compile the package.
test: $(READY) $(LIBRARIES) $(UPSTREAM)
	$(VENV)/bin/python -m compileall -q fuzzer
	$(VENV)/bin/pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

$(READY): pyproject.toml constraints.txt
	@for python in $(if $(PYTHON),"$(PYTHON)",$(CANDIDATES)); do \
		"$$python" -c '$(IS_311)' 2>/dev/null && "$$python" -m venv $(VENV) && exit 0; \
	done; \
	echo "npufuzz needs Python 3.11 with venv, since the Ascend compiler's wheels stop there." >&2; \
	echo "Get one with 'uv python install 3.11', 'pyenv install 3.11' or 'apt install python3.11-venv'," >&2; \
	echo "or name yours: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; \
	exit 2
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Their own requirements would bring another Triton and torch. vllm-ascend's wheel needs glibc 2.34.
$(LIBRARIES): examples/requirements.txt $(READY)
	$(VENV)/bin/python -m pip install --quiet --no-deps --only-binary :all: --requirement $< && touch $@ \
		|| echo "warning: could not install the libraries of examples/, so their tests will skip" >&2

# Upstream Triton gets a folder of its own, since triton-ascend has the same package name.
$(UPSTREAM): | $(READY)
	$(VENV)/bin/python -m pip install --quiet --no-deps --only-binary :all: --target $@ triton==3.6.0
