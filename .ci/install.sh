# Sourced by the scripts in .ci: installs an outside tool unless it is there already.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS="${CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight-ci}"
mkdir -p "$TOOLS"

# step COMMAND...: runs it under a heading, and tells what it cost.
step() {
    local TIMEFORMAT='--- took %0R s, and %0U + %0S s of CPU'
    echo "=== $* (at ${SECONDS} s)"
    time "$@"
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

# The oldest Rust that we support, with the standard libraries of two other platforms, and the
# source from which cargo builds those that conda-forge lacks.
need_oldest_rust() {
    local version packages=(rust rust-src rust-std-aarch64-unknown-linux-gnu rust-std-x86_64-pc-windows-msvc)
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    need_conda "rust-$version-src" "${packages[@]/%/=$version}"
}

# What Rust's own musl target comes with: the C library, its start files and LLVM's unwinder. With
# `cargo ... "${musl[@]}"`, programs are then static and position-independent, as that target makes them.
need_musl() {
    local parts=$TOOLS/musl unwinder
    need_apt musl-tools
    need_oldest_rust
    if [ ! -e "$parts/libunwind.a" ]; then
        unwinder=$(rustc --print sysroot)/lib/rustlib/src/rust/src/llvm-project/libunwind
        mkdir -p "$parts/objects"
        cp /usr/lib/x86_64-linux-musl/{libc.a,*crt*.o} "$(gcc -print-file-name=crtbeginS.o)" \
            "$(gcc -print-file-name=crtendS.o)" "$parts"
        (cd "$parts/objects" && musl-gcc -c -w -O1 -fPIC -fno-exceptions -fno-rtti -funwind-tables -DNDEBUG \
            -D_LIBUNWIND_IS_NATIVE_ONLY -I "$unwinder/include" \
            "$unwinder"/src/{libunwind.cpp,UnwindLevel1*.c,UnwindRegisters*.S})
        ar rcs "$parts/libunwind.a" "$parts"/objects/*.o
    fi
    export RUSTC_BOOTSTRAP=1 CC_x86_64_unknown_linux_musl=musl-gcc
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS="-C link-self-contained=yes -L native=$parts"
    musl=(--target x86_64-unknown-linux-musl '-Zbuild-std=std,panic_abort')
}
