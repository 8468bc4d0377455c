#!/usr/bin/env bash
# Compiles the digit classifier, runs it on a held-out digit, and reads the result.
set -euo pipefail

output=${1:?usage: demo.sh OUTPUT_FOLDER}
mkdir -p "$output"
output=$(cd "$output" && pwd)
cd "$(dirname "${BASH_SOURCE[0]}")"
true_label=1 # As train.py printed it.

show_and_run() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show_and_run nncc model.json -o "$output/model.plan"
show_and_run nncc-run "$output/model.plan" --input data=digit.npy -o "$output/outputs.npz"

prediction=$(python -c 'import numpy, sys; print(numpy.load(sys.argv[1])["softmax_output"].argmax())' \
  "$output/outputs.npz")
arena_bytes=$(nncc-inspect "$output/model.plan" --json |
  python -c 'import json, sys; print(json.load(sys.stdin)["arena_bytes"])')
printf '\nPrediction: %s (true label: %s)\nArena: %s bytes\n' "$prediction" "$true_label" "$arena_bytes"
[ "$prediction" = "$true_label" ]
