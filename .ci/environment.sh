# Sourced from the repository's root. `use_environment [EXTRAS]` installs this checkout in .venv
# (or $BUILDKIT_VENV) and puts that first on PATH. With no nvcc in sight it adds NVIDIA's wheels.
use_environment() {
  local venv=${BUILDKIT_VENV:-$PWD/.venv} extras=${1:-}
  if ! command -v "${CUDACXX:-nvcc}" >/dev/null && [ ! -x "${CUDA_HOME:-}/bin/nvcc" ]; then
    extras=${extras:+$extras,}cuda
  fi
  [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --editable ".${extras:+[$extras]}"
  export PATH="$venv/bin:$PATH"
}
