# Install with `.venv/bin/pre-commit install`. The hooks use the versions in uv.lock.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: lint
        name: make lint
        entry: make lint
        language: system
        files: \.(py|toml|lock)$
        pass_filenames: false
