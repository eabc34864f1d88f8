# Everything runs in .conda/, which is made from environment.yml when it is first needed.
ENVIRONMENT := $(CURDIR)/.conda
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
READY := .conda/.ready
IN_ENVIRONMENT := PATH="$(ENVIRONMENT)/bin:$$PATH"

.PHONY: demo test lint benchmark peers setup

demo: setup
	$(IN_ENVIRONMENT) insitu run simulations/demo.toml --out demo --fresh --plot demo/demo.png

test: setup
	$(IN_ENVIRONMENT) python -m insitu.analyzer.warmup
	$(IN_ENVIRONMENT) OMP_NUM_THREADS=1 pytest -q -n 2 --dist loadfile

lint: setup
	$(IN_ENVIRONMENT) ruff check .
	$(IN_ENVIRONMENT) ruff format --check .
	$(IN_ENVIRONMENT) mypy

benchmark: setup
	$(IN_ENVIRONMENT) python benchmarks/run_all.py

# The peers of the benchmarks stay out of the environment.
peers: setup
	$(IN_ENVIRONMENT) python -m venv benchmarks/.peers/ovito
	benchmarks/.peers/ovito/bin/pip install -q ovito mdapy
	$(IN_ENVIRONMENT) pip install -q --no-deps --upgrade --target benchmarks/.peers/series \
		dupin ruptures kneed bottleneck teqp

setup: $(READY)

$(READY): environment.yml pyproject.toml
	$(if $(CONDA),,$(error Put micromamba, mamba or conda on PATH))
	if [ -d .conda/conda-meta ]; \
	then CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env update -q -p "$(ENVIRONMENT)" -f environment.yml; \
	else "$(CONDA)" env create -q -y -p "$(ENVIRONMENT)" -f environment.yml; fi
	$(IN_ENVIRONMENT) python -m pip install -q --no-deps --no-build-isolation -e .
	touch $@
