#!/usr/bin/env bash
# Installs this checkout in .venv, builds the prover, and proves a chain of five Poseidon hashes.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/environment.sh
use_environment

example=tests/fixtures/bn254-chain
out=.buildkit/quickstart
set -x
buildkit build
mkdir -p $out
prover info
prover prove $example/circuit.zkey $example/witness.wtns $out/proof.json $out/public.json
prover verify $example/verification_key.json $out/public.json $out/proof.json
