# Sourced by tools/dev: installs the pinned packages outside the checkout and puts them on PATH.

export NNCC_CACHE=${NNCC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nncc}

create_with_rattler() {
  local bootstrap=$NNCC_CACHE/bootstrap python=python3
  if ! python3 -m pip --version >/dev/null 2>&1; then
    python3 -m venv "$bootstrap/venv" ||
      fail "set-up needs micromamba, mamba or conda, or a python3 that has pip or venv"
    python=$bootstrap/venv/bin/python
  fi
  "$python" -m pip install --quiet --upgrade --target "$bootstrap/packages" \
    py-rattler==0.30.0 pyyaml==6.0.2
  PYTHONPATH=$bootstrap/packages "$python" "$root/tools/setup/create_environment.py" \
    "$specification" "$prefix"
}

create_environment() {
  echo "Installing the pinned dependencies into $prefix" >&2
  rm -rf "$prefix"
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --file "$specification"
  elif conda=$(command -v mamba || command -v conda); then
    CONDA_ALWAYS_YES=true "$conda" env create --quiet --prefix "$prefix" \
      --file "$specification"
  else
    create_with_rattler
  fi
  touch "$prefix/.complete"
}

# Installs an environment file if need be, and sets `prefix` to its folder. A changed file gets a
# fresh folder, so checkouts of different ages coexist. CONDA_SUBDIR chooses another platform.
install_environment() {
  local specification=$1
  prefix=$NNCC_CACHE/env-$(sha256sum <"$specification" | cut -c1-12)
  [ -e "$prefix/.complete" ] || create_environment
}

# The same, and puts it on PATH.
use_environment() {
  install_environment "$1"
  export PATH=$prefix/bin:$PATH
}

mkdir -p "$NNCC_CACHE"
use_environment "$root/environment.yml"
export PATH=$root/build/bin:$PATH
export CCACHE_DIR=${CCACHE_DIR:-$NNCC_CACHE/ccache}
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
