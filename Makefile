PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The build of torch: pypi (CUDA 13, for driver 580 and a Turing card or later), cu126 (for older ones) or cpu.
# `auto` is cpu on Linux with neither a GPU nor SLURM, if that can be fetched, and otherwise pypi.
TORCH ?= auto

.PHONY: demo test lint pytest test-slurm test-gpu format

demo: $(VENV)/.installed
	@$(BIN)/spcl run

test: lint pytest

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakemake --lint

pytest: $(VENV)/.installed-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

# Starts a one-node SLURM cluster of its own, so it needs root and Debian's slurm-wlm, munge and iproute2.
test-slurm: $(VENV)/.installed-test
	tests/slurm/with_cluster.sh $(BIN)/pytest -m slurm tests/slurm -k "$(SLURM_TESTS)"

# Installs nothing: it runs on any Python that has torch, torchvision and the usual scientific packages.
test-gpu:
	$(PYTHON) -m benchmarks.gpu

format: $(VENV)/.installed-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(VENV)/.installed: pyproject.toml constraints.txt $(VENV)/.torch-$(TORCH)
	$(PYTHON) -m venv $(VENV)
	tools/install_torch.sh $(BIN)/pip $(TORCH)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# So that choosing another build installs again.
$(VENV)/.torch-%:
	@mkdir -p $(VENV) && rm -f $(VENV)/.torch-* && touch $@

# CarveKit is only the tests' oracle for TRACER, and its own dependencies include a web server.
$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	$(BIN)/pip install --quiet --no-deps carvekit==4.1.2
	touch $@
