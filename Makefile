# Triton's Python backend needs 3.11 or 3.12.
PYTHON ?= $(firstword $(foreach name,python3.11 python3.12 python3,$(shell $(name) -c "print('$(name)')" 2>/dev/null)))
BIN := .venv/bin

.PHONY: demo test lint chaos weights accuracy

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

# These two take FAKEDDIT=folder and ORDINARY=folder; see docs/training.md.
TRAIN = $(BIN)/feedsift train "$(FAKEDDIT)" --ordinary "$(ORDINARY)" --resume
WEIGHTS := model_repo/weights
weights: .venv/installed-all
	$(TRAIN) --model title --out $(WEIGHTS)/title.safetensors
	for model in default mbert vilbert; do \
	  $(TRAIN) --model $$model --compact --title-model title --out $(WEIGHTS)/$$model.safetensors || exit; \
	done

accuracy: .venv/installed-all
	$(BIN)/python benchmarks/accuracy.py "$(FAKEDDIT)" "$(ORDINARY)" $(if $(MODEL),--model $(MODEL))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv. With PyTorch this is several GB, and takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
