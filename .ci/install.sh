# Sourced by the scripts in .ci: installs an outside tool unless it is there already.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS="${CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight-ci}"
mkdir -p "$TOOLS"

# step COMMAND...: runs it under a heading that tells the time.
step() {
    echo "=== $* (at ${SECONDS} s)"
    "$@"
}

# need_apt PACKAGE...: Debian packages.
need_apt() {
    local package missing=() sudo=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    flock "$TOOLS/apt.lock" "${sudo[@]}" apt-get update -qq
    flock "$TOOLS/apt.lock" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=600 install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_conda NAME PACKAGE...: conda-forge packages in $TOOLS/NAME, whose programs join the PATH.
need_conda() {
    local prefix="$TOOLS/$1"
    shift
    if [ ! -e "$prefix/.complete" ]; then
        command -v micromamba >/dev/null || { echo "micromamba is needed to install $*" >&2; return 1; }
        flock "$TOOLS/conda.lock" micromamba create -q -y -p "$prefix" -c conda-forge "$@" >/dev/null
        touch "$prefix/.complete"
    fi
    PATH="$prefix/bin:$PATH"
}

# need_npm NAME PACKAGE@VERSION...: npm packages in $TOOLS/NAME, whose programs join the PATH.
need_npm() {
    local prefix="$TOOLS/$1"
    shift
    command -v npm >/dev/null || need_conda node nodejs
    if [ "$(cat "$prefix/.complete" 2>/dev/null)" != "$*" ]; then
        npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$prefix" "$@"
        echo "$*" >"$prefix/.complete"
    fi
    PATH="$prefix/node_modules/.bin:$PATH"
}

# Go, with `go tool pprof` built, which takes a minute the first time.
need_go() {
    need_conda go go-nocgo
    export GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0
    go tool -n pprof >/dev/null
}

# The oldest Rust that we support, with the standard libraries of two other platforms.
need_oldest_rust() {
    local version packages=(rust rust-std-aarch64-unknown-linux-gnu rust-std-x86_64-pc-windows-msvc)
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    need_conda "rust-$version" "${packages[@]/%/=$version}"
}
