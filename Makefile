PYTHON ?= python3
VENV ?= .venv
WORKSPACE ?= .
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run demo test lint speech-model chaos chaos-machines bench trace pins

## Serve. With no config file the agent works in WORKSPACE; with no agent signed in, show the demo.
run: $(VENV)/.installed
	@command -v claude > /dev/null || $(MAKE) --silent --no-print-directory $(VENV)/.claude
	@cd $(WORKSPACE) && if $(BIN)/gateway agents; then exec $(BIN)/gateway run; else \
		test $$? = 4 && printf '\nNo agent is ready, so here is the demo instead.\n\n' && \
		exec $(BIN)/gateway demo; fi

demo: $(VENV)/.claude
	@$(BIN)/gateway demo

## Many tests wait for a flood limit or a timer, so there are more workers than cores.
test: lint tests/agents/node_modules
	$(BIN)/pytest -n 6 --dist worksteal

lint: $(VENV)/.dev node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=plugins $(BIN)/lint-imports
	if command -v npm > /dev/null; then node_modules/.bin/biome ci --error-on-warnings; \
		else echo "Without Node, the JavaScript and CSS are not linted."; fi

## Without it, the tests that transcribe voice notes are skipped.
speech-model: .cache/whisper-tiny
.cache/whisper-tiny: | $(VENV)/.dev
	$(BIN)/python tests/plugins/voice/fetch_model.py

## The long chaos run of docs/reliability.md.
chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos --kills 500 --chats 20

## The same, with the faults of several machines.
chaos-machines: $(VENV)/.dev
	$(BIN)/python -m tests.chaos --kills 50 --chats 12 --links nats nats ssh

## The figures of docs/performance.md.
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

## The files, store visits and host requests of one warm turn.
trace: $(VENV)/.dev
	$(BIN)/python -m benchmarks.trace

## Pin what is installed now.
pins:
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the gateway into $(VENV)"
	@$(INSTALL) -e . && touch $@

$(VENV)/.claude: $(VENV)/.installed
	@echo "Installing Claude Code into $(VENV)"
	@$(INSTALL) -e '.[claude]' && touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]' && touch $(VENV)/.installed $@

# Without Node, the tests of Codex and opencode are skipped, and so are those of contrast.
node_modules tests/agents/node_modules: %node_modules: %package.json
	if command -v npm > /dev/null; then \
		npm install --prefix $(@D) --no-package-lock --no-audit --no-fund && touch $@; fi
