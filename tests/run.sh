#!/usr/bin/env bash
# Installs this checkout in .venv, builds the prover and runs the tests, less the slow ones.
# Arguments go to pytest: `-m slow` runs those instead, and `-n 0` runs one test at a time.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/environment.sh
use_environment test
# Thousands of starts would each compile the sources where Python may write no bytecode.
python -m compileall -q buildkit prover

if command -v npm >/dev/null; then
  npm install --prefix tests/prover/node --no-package-lock --no-audit --no-fund --loglevel=error
fi
# CI's one compile of the prover is also its check for warnings.
if [ "${CI:-}" = true ]; then buildkit build -D GROTH16_WERROR=ON; else buildkit build; fi
exec python -m pytest -m "not slow" -n auto --dist loadfile "$@"
