PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test test-external test-lowest lint bench servers ag-ui-client real-model

demo: .venv/has-local
	@$(BIN)/swarm demo

quick: .venv/has-dev
	$(BIN)/pytest --quiet --numprocesses auto -m 'not external and not slow and not strands'

test: .venv/has-dev
	$(BIN)/pytest --quiet --numprocesses auto -m 'not external and not strands'

test-external: .venv/has-dev servers ag-ui-client
	$(BIN)/pytest --quiet -m external

test-lowest: $(if $(shell command -v micromamba),.tools/postgres/bin/postgres .tools/temporal/bin/temporal)
	PYTHON=$(PYTHON) bash tests/lowest.sh

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get an environment of their own, because they pin their own versions of the SDKs.
bench: .venv/has-dev .venv-peers/has-peers $(if $(filter real,$(ONLY)),real-model)
	$(BIN)/python -m benchmarks --peers .venv-peers/bin/python $(ONLY)

.venv/has-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

.venv-peers/has-peers: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	@touch $@

ifneq ($(shell command -v micromamba),)
servers: .tools/postgres/bin/postgres .tools/temporal/bin/temporal .tools/llama/bin/llama-server .tools/smollm2.gguf
else
servers:
	@echo "micromamba is not installed, so the tests against llama.cpp, PostgreSQL and Temporal will be skipped."
endif

ifneq ($(shell command -v npm),)
ag-ui-client: tests/serve/client/node_modules/.package-lock.json examples/chat/node_modules/.package-lock.json
else
ag-ui-client:
	@echo "npm is not installed, so the tests with AG-UI's own client will be skipped."
endif

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

# Other frameworks, for tests/remote/test_parties.py. They need different versions of a2a-sdk, and take minutes to install.
PARTY_adk := 'google-adk[a2a]==2.17.1'
PARTY_strands := 'strands-agents[a2a]==1.70.0'
PARTY_fasta2a := fasta2a==2.1.1 pydantic-ai-slim==2.85.0
.PHONY: parties
parties: .tools/parties/adk/installed .tools/parties/strands/installed .tools/parties/fasta2a/installed

.tools/parties/%/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uvicorn $(PARTY_$*)
	@touch $@

.tools/postgres/bin/postgres:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/postgres --override-channels --channel conda-forge postgresql

.tools/temporal/bin/temporal:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/temporal --override-channels --channel conda-forge temporalio-cli

.tools/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/llama --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

.tools/smollm2.gguf: | .venv/has-dev .tools/llama/bin/llama-server
	$(BIN)/python tests/servers/convert_model.py HuggingFaceTB/SmolLM2-360M-Instruct Q8_0 $@.part
	mv $@.part $@

real-model: .tools/llama-native/llama-server .tools/smollm3.gguf

.tools/smollm3.gguf: | .venv/has-dev .tools/llama/bin/llama-server
	$(BIN)/python tests/servers/convert_model.py HuggingFaceTB/SmolLM3-3B Q4_0 $@.part
	mv $@.part $@

.tools/llama-native/llama-server: | .venv/has-dev
	bash benchmarks/real/build_server.sh $(BIN)/python $(@D)
