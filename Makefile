# Each goal does its own set-up. PYTHON names the interpreter; ARGS goes on to the command.
VENV := .venv
READY := $(VENV)/.ready
LIBRARIES := $(VENV)/.libraries
# 3.11 comes first: it is the newest for which the Ascend compiler can be installed.
IS_SUPPORTED := import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 13))
IS_311 := import sys; sys.exit(sys.version_info[:2] != (3, 11))
CANDIDATES := python3.11 "$$HOME"/.pyenv/versions/3.11*/bin/python "$$(uv python find 3.11 2>/dev/null)" python3.10 python3 python python3.12 python3.13

.PHONY: fuzz test test-long lint

fuzz: $(READY)
	$(VENV)/bin/npufuzz run $(ARGS)

# The tests start hundreds of processes, and where PYTHONDONTWRITEBYTECODE is set each would compile the package.
test test-long: $(READY) $(LIBRARIES)
	$(VENV)/bin/python -m compileall -q fuzzer
	$(VENV)/bin/pytest -n 3 --dist loadfile -m "$(if $(filter test,$@),not )long" $(ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

$(READY): pyproject.toml constraints.txt
	@for python in $(if $(PYTHON),"$(PYTHON)",$(CANDIDATES)); do \
		"$$python" -c '$(IS_SUPPORTED)' 2>/dev/null && "$$python" -m venv $(VENV) && exit 0; \
	done; \
	echo "npufuzz needs Python 3.10 to 3.13, with venv." >&2; \
	echo "Get one with 'uv python install 3.11', 'pyenv install 3.11' or 'apt install python3.11-venv'," >&2; \
	echo "or name yours: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; \
	exit 2
	$(VENV)/bin/python -m pip install --quiet $$($(VENV)/bin/python -c '$(IS_311)' && echo --constraint constraints.txt) --editable '.[dev]'
	touch $@

# Their own requirements would bring another Triton and torch. vllm-ascend's wheel needs glibc 2.34.
$(LIBRARIES): examples/requirements.txt $(READY)
	$(VENV)/bin/python -m pip install --quiet --no-deps --only-binary :all: --requirement $< && touch $@ \
		|| echo "warning: could not install the libraries of examples/, so their tests will skip" >&2
