# Triton's Python backend needs 3.11 or 3.12.
PYTHON ?= $(firstword $(foreach name,python3.11 python3.12 python3,$(shell $(name) -c "print('$(name)')" 2>/dev/null)))
BIN := .venv/bin

.PHONY: demo test lint chaos bench weights accuracy

demo: .venv/installed-all
	@$(BIN)/feedsift demo $(if $(MODEL),--model $(MODEL))

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos faults $(if $(SEED),--seed $(SEED))

# docs/speed.md describes FAKEDDIT, CHECKPOINTS, PART and AVX2.
ONLY_AVX2 := ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2
bench: .venv/installed-dev
	$(if $(AVX2),$(ONLY_AVX2)) $(BIN)/python -m benchmarks.speed $(if $(PART),--part $(PART)) \
	  $(if $(FAKEDDIT),--fakeddit "$(FAKEDDIT)") $(if $(CHECKPOINTS),--checkpoints "$(CHECKPOINTS)") $(OPTIONS)

# These two take FAKEDDIT=folder and ORDINARY=folder; see docs/training.md.
TRAIN = $(BIN)/feedsift train "$(FAKEDDIT)" --ordinary "$(ORDINARY)" --resume
WEIGHTS := model_repo/weights
FIRST_RUN := build/first-title.safetensors
weights: .venv/installed-all
	test -f $(FIRST_RUN) || $(TRAIN) --model title --out $(FIRST_RUN)
	$(TRAIN) --model title --seed 1 --ordinary-ratio 0.8 --average-with $(FIRST_RUN) --out $(WEIGHTS)/title.safetensors
	for model in default mbert vilbert; do \
	  $(TRAIN) --model $$model --compact --title-model title --out $(WEIGHTS)/$$model.safetensors || exit; \
	done
	rm $(FIRST_RUN)

accuracy: .venv/installed-all
	$(BIN)/python benchmarks/accuracy.py "$(FAKEDDIT)" "$(ORDINARY)" $(if $(MODEL),--model $(MODEL))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. With PyTorch this is several GB, and takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
