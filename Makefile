# uv finds or downloads the Python in .python-version. Without a uv on PATH, one is installed here.
OWN_UV := build/uv/bin/uv
UV ?= $(or $(shell command -v uv),$(OWN_UV))
BIN := .venv/bin

.PHONY: demo test unit lint chaos bench weights accuracy

demo: .venv/installed-all
	@$(BIN)/feedsift demo $(if $(MODEL),--model $(MODEL))

test: .venv/installed-dev
	FEEDSIFT_TEST_SLOW=$(SLOW) $(BIN)/pytest --numprocesses 3 --dist loadfile

unit: .venv/installed-dev
	$(BIN)/pytest tests/unit

# mypy and import-linter cannot see that worker/ is feedsift.worker, so they get that tree as links.
PACKAGE := build/package/feedsift
lint: .venv/installed-dev
	$(BIN)/uv lock --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(PACKAGE) && mkdir -p $(PACKAGE)
	@cp -rs "$(CURDIR)"/feedsift/* $(foreach part,worker producer actions console models model_repo,"$(CURDIR)/$(part)") $(PACKAGE)
	cd build/package && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	$(BIN)/mypy

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos faults $(if $(SEED),--seed $(SEED))

# docs/speed.md describes FAKEDDIT, CHECKPOINTS, PART, AVX2 and PYTHON.
ONLY_AVX2 := ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2
bench: $(if $(PYTHON),,.venv/installed-dev)
	$(if $(AVX2),$(ONLY_AVX2)) $(or $(PYTHON),$(BIN)/python) -m benchmarks.speed $(if $(PART),--part $(PART)) \
	  $(if $(FAKEDDIT),--fakeddit "$(FAKEDDIT)") $(if $(CHECKPOINTS),--checkpoints "$(CHECKPOINTS)") $(OPTIONS)

# These two take FAKEDDIT=folder and ORDINARY="folder…"; see docs/training.md.
TRAIN = $(BIN)/feedsift train "$(FAKEDDIT)" $(addprefix --ordinary ,$(ORDINARY)) --resume
WEIGHTS := model_repo/weights
FIRST_RUN := build/first-title.safetensors
AVERAGED := build/averaged-title.safetensors
weights: .venv/installed-all
	test -f $(FIRST_RUN) || $(TRAIN) --model title $(OPTIONS) --out $(FIRST_RUN)
	test -f $(AVERAGED) || $(TRAIN) --model title --seed 1 --average-with $(FIRST_RUN) $(OPTIONS) --out $(AVERAGED)
	$(TRAIN) --start-from $(AVERAGED) --epochs 1 --batch-size 64 --accumulate 2 --learning-rate 3.5e-4 --seed 2 \
	  $(OPTIONS) --out $(WEIGHTS)/title.safetensors
	$(TRAIN) --model default --title-model title --distil-steps 500 --batch-size 8 $(OPTIONS) --out $(WEIGHTS)/default.safetensors
	for model in mbert vilbert; do \
	  $(TRAIN) --model $$model --compact --title-model title $(OPTIONS) --out $(WEIGHTS)/$$model.safetensors || exit; \
	done
	rm $(FIRST_RUN) $(AVERAGED)

accuracy: .venv/installed-all
	$(BIN)/python -m benchmarks.accuracy "$(FAKEDDIT)" $(ORDINARY) $(if $(MODEL),--model $(MODEL)) $(OPTIONS)

# From another folder, because in this one pyenv's python3 would insist on .python-version.
$(OWN_UV):
	cd / && python3 -m venv "$(CURDIR)/build/uv"
	build/uv/bin/python -m pip install --quiet uv

.venv/installed-%: pyproject.toml uv.lock .python-version | $(filter $(OWN_UV),$(UV))
	@echo "Installing into .venv. With PyTorch this is several GB, and takes a few minutes."
	$(UV) sync --quiet --frozen --inexact --compile-bytecode --extra $*
	@touch $@
