#!/usr/bin/env bash
# Tests every direct dependency at its floor in pyproject.toml, in .venv-lowest. `make test-lowest` runs this.
# Some extras need more than the base package's floors, so they come in later steps, which raise what they must.
set -euo pipefail
cd "$(dirname "$0")/.."

export VIRTUAL_ENV=$PWD/.venv-lowest
"${PYTHON:-python3}" -m venv --clear "$VIRTUAL_ENV"
export PATH=$VIRTUAL_ENV/bin:$PATH
pip install --quiet uv

floors() {
    uv pip compile --quiet --no-header --no-annotate --no-deps --resolution lowest-direct pyproject.toml "$@"
}

# Takes extras, joined by commas, and then what their tests need. It fails unless the extras install at their floors.
install_lowest() {
    floors --extra "$1" | grep -vxFf "$VIRTUAL_ENV/base.txt" >"$VIRTUAL_ENV/extras.txt"
    uv pip install --quiet --constraints "$VIRTUAL_ENV/extras.txt" --editable ".[$1]" "${@:2}"
}

run() {
    pytest --quiet --numprocesses auto "$@"
}

echo "The base package, and the extras that raise none of its floors"
floors >"$VIRTUAL_ENV/base.txt"
install_lowest local,postgres,temporal,vertex --constraints "$VIRTUAL_ENV/base.txt" \
    pytest pytest-asyncio pytest-timeout pytest-xdist cryptography hypothesis opentelemetry-sdk pandas sqlalchemy
run -k 'not bedrock and not clinc' \
    tests/test_{callables,lenient_arguments,stream,team,tools,typed_modes}.py \
    tests/budgets \
    tests/cli/test_{commands,operating,rules}.py \
    tests/conformance/test_transfers.py \
    tests/contracts/test_{attachments,blocking,contract}.py \
    tests/models/test_{conformance,connections,endings,money,options}.py \
    tests/routing/test_{graph,routers}.py \
    tests/stores/test_suite.py \
    tests/temporal/test_cluster.py

echo "Bedrock, MCP and serving" # the test of telemetry needs a server, so OpenTelemetry stays at its floor
install_lowest bedrock,mcp,serve "$(grep ^opentelemetry-api "$VIRTUAL_ENV/base.txt")" fastapi mcp-server-git
run -k bedrock tests/models/test_{conformance,connections,money}.py
run -m 'not node' tests/engine/test_telemetry.py tests/formats tests/remote/test_{endpoint,plain}.py \
    tests/serve/test_{a2a,ag_ui,command,gate}.py tests/test_mcp.py

echo "The first release that each framework's extra allows"
install_lowest langchain,openai-agents,pydantic-ai langchain-anthropic langchain-openai 'pydantic-ai-slim[anthropic,openai]'
run -m 'not strands and not external' tests/adapters

echo "Strands, beside every extra but mcp, which needs a later mcp than Strands allows"
uv pip install --quiet 'strands-agents[openai]==1.70.0' \
    --editable '.[bedrock,langchain,local,openai-agents,postgres,pydantic-ai,serve,temporal,vertex]'
run -m strands tests/adapters
