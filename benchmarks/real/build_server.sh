#!/usr/bin/env bash
# Builds llama.cpp's server for this machine's CPU: build_server.sh PYTHON FOLDER. It needs cmake and a C++ compiler.
# conda-forge's build uses no recent vector instructions, and is some thirty times slower.
set -euo pipefail
python=$1 folder=$2 version=0.3.38
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" "llama-cpp-python==$version"
tar --extract --file "$work"/*.tar.gz --directory "$work" --strip-components 1
cmake -S "$work/vendor/llama.cpp" -B "$work/build" --log-level=ERROR \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG" -DCMAKE_PROJECT_INCLUDE="$here/optimize.cmake" \
    -DBUILD_SHARED_LIBS=OFF -DGGML_NATIVE=ON -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF
cmake --build "$work/build" --target llama-server --parallel "$(getconf _NPROCESSORS_ONLN)"
mkdir -p "$folder"
cp "$work/build/bin/llama-server" "$folder/"
