#!/usr/bin/env bash
# Run a slice of the tests with the oldest releases that nnport supports. It needs the .venv that test.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."

environment() {
    [ -d "$1" ] || python3 -m venv --without-pip "$1"
    .venv/bin/python -m pip --python "$1" install --quiet --no-compile "${@:2}"
}

# What devices run. These runtimes get the converted files, and the references come from today's.
environment .venv/devices onnxruntime==1.17.3 openvino==2024.6.0 'numpy<2' &
# What nnport itself needs: the lower bounds in setup.cfg.
mapfile -t lowest < <(sed -nE '/^install_requires/,/^torch/ s/^(    |onnxruntime = |openvino = )([a-z0-9_-]+)>=([0-9.]+).*/\2==\3/p' setup.cfg)
environment .venv/lowest "${lowest[@]}" pytest
wait $!

.venv/lowest/bin/pytest --quiet tests/test_installation.py tests/converter/test_samples.py &
NNPORT_JUDGE=$PWD/.venv/devices/bin/python .venv/bin/pytest --quiet -p no:cacheprovider \
    tests/backends/test_older_runtimes.py tests/backends/test_workarounds.py -k 'not wrong_without and not tflite'
wait $!
