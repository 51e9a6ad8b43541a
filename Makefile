PYTHON ?= python3
PEERS_PYTHON ?= $(PYTHON)
CONDA ?= micromamba
BIN := .venv/bin
# Without bytecode, each of pytest's processes would compile every test again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo sandbox test lint docs site bench fit peers lab record record-kubectl install-check

demo: .venv/.installed
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

# A shell in which tpuctl has a fake cloud and simulated workers. Its status is only that of the last command typed.
sandbox: .venv/.installed
	@$(BIN)/python -m tests.support.sandbox --check
	@$(BIN)/python -m tests.support.sandbox || true

# Two processes more than there are cores, since many tests spend their time waiting.
test: .venv/.developing
	$(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) + 2)) --dist worksteal

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: .venv/.developing
	$(BIN)/python -m tests.support.generated

site: .venv/.site
	$(BIN)/zensical build --clean --strict

bench: .venv/.developing $(if $(filter kubernetes,$(or $(ONLY),kubernetes)),.peers/kubernetes/.installed) $(if $(filter gke,$(or $(ONLY),gke)),.peers/lab/image.tar)
	$(BIN)/python -m benchmarks $(ONLY)

fit: .venv/.developing
	$(BIN)/python -m benchmarks.fitting

peers: .venv/.developing .peers/tensorflow/.installed .peers/jax/.libtpu .peers/torch_xla/.wheel .peers/ansible/.installed .peers/maxtext/.installed .peers/orbax/.installed .peers/transformers/.installed .peers/kubernetes/.installed .peers/gcloud/.installed
	$(BIN)/pytest -q -rs --override-ini addopts= --timeout 3600 tests/peers

# The tests that use `cluster`, on a real Kubernetes, and those in tests/lab. It needs root. ONLY='-k evict' narrows it.
lab: .venv/.developing .peers/lab/image.tar .peers/xpk/.installed .peers/jobset/.installed .peers/jax/.installed
	$(BIN)/python -m tests.support.kubernetes.lab -- $(BIN)/pytest -q -rs --timeout 300 -m lab \
		--override-ini addopts='--ignore=tests/peers --ignore=tests/recording' $(ONLY)

record: .venv/.developing .peers/tensorflow/.installed .peers/jax/.libtpu .peers/transformers/.installed
	$(BIN)/python -m tests.recording.answers $(ONLY)

record-kubectl: .venv/.developing .peers/kubernetes/.installed
	$(BIN)/python -m tests.recording.kubectl

# Builds a wheel, installs it by itself, and runs the demo with it from an empty folder.
install-check:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	$(PYTHON) -m venv "$$folder/venv" && \
	"$$folder/venv/bin/pip" wheel -q --no-deps -w "$$folder/dist" . && \
	"$$folder/venv/bin/pip" install -q "$$folder"/dist/*.whl && \
	mkdir "$$folder/empty" && cd "$$folder/empty" && \
	PATH="$$folder/venv/bin:$$PATH" TMPDIR="$$folder" sh "$(CURDIR)/examples/demo.sh"

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install -q -e '.[test,lint]'
	touch $@

.venv/.site: .venv/.installed
	$(BIN)/pip install -q -e '.[site]'
	touch $@

.PRECIOUS: .peers/%/.installed
.peers/%/.installed: tests/peers/requirements/%.txt
	$(PEERS_PYTHON) -m venv .peers/$*
	.peers/$*/bin/pip install -q -r $<
	touch $@

.peers/kubernetes/.installed .peers/lab/.installed .peers/gcloud/.installed: .peers/%/.installed: tests/peers/requirements/%.txt
	$(CONDA) create -q -y -p "$(CURDIR)/.peers/$*" --override-channels -c conda-forge --file $<
	touch $@

.peers/lab/image.tar: tests/peers/requirements/lab_debian.txt tests/support/kubernetes/lab_image.py .peers/lab/.installed | .venv/.developing
	$(BIN)/python -m tests.support.kubernetes.lab_image

# A step of its own, which may fail. Asked for as jax[tpu], a missing libtpu sends pip through every release of JAX.
.peers/jax/.libtpu: tests/peers/requirements/libtpu.txt .peers/jax/.installed
	.peers/jax/bin/pip install -q -r $< && touch $@ || \
	echo "libtpu cannot be installed here, so the checks against the TPU compiler will be skipped."

.peers/torch_xla/.wheel: tests/peers/requirements/torch_xla_wheel.txt .peers/torch_xla/.installed
	.peers/torch_xla/bin/pip install -q --no-deps -r $<
	touch $@
