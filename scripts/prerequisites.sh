# shellcheck shell=bash
# Installs whatever is missing. Sourced by other scripts and .ci/run, from the repository's root.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/spliceway
PATH=$CACHE/go/bin:$CACHE/rust/bin:$CACHE/prometheus/usr/bin:$PATH:$HOME/.cargo/bin:/usr/local/go/bin:/usr/sbin:/sbin

have() {
    command -v "$1" >/dev/null
}

die() {
    echo "$0: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
    have apt-get || die "install the equivalents of these Debian packages: $*"
    echo "Installing $*" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# Takes COMMAND=PACKAGE pairs, and installs the packages of the commands that are missing.
need_commands() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%=*}" || missing+=("${pair#*=}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# For toolchains that Debian has only in old versions. Fails if micromamba is not there.
conda_install() {
    have micromamba && micromamba create --quiet --yes --prefix "$CACHE/$1" --channel conda-forge "$2" && hash -r
}

# Takes the Cargo subcommands that must work, such as fmt and clippy.
need_rust() {
    local version subcommand
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    for subcommand in "$@"; do
        cargo "$subcommand" --help &>/dev/null && continue
        have rustup && rustup component add "${subcommand/fmt/rustfmt}" && continue
        conda_install rust "rust>=$version" || die "install Rust $version or later, with rustfmt and clippy"
    done
}

# From 1.21 on, Go fetches the toolchain that go.mod asks for.
need_go() {
    go env GOTOOLCHAIN 2>/dev/null | grep -q . && return
    conda_install go go-nocgo && return
    apt_install golang-go
    go env GOTOOLCHAIN | grep -q . || die "install Go 1.21 or later"
}

# Installs a requirements file into the environment in $CACHE/venv, unless it is there already.
need_python_packages() {
    local installed
    installed=$CACHE/venv/$(sha256sum <"$1" | cut -c -16).installed
    [[ -e $installed ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    [[ -x $CACHE/venv/bin/pip ]] || python3 -m venv "$CACHE/venv"
    "$CACHE/venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    touch "$installed"
}

# Installs the locked packages of the project in a directory, unless they are there already.
need_node_packages() {
    local installed
    installed=$1/node_modules/$(sha256sum <"$1/package-lock.json" | cut -c -16).installed
    [[ -e $installed ]] && return
    need_commands npm=npm
    npm ci --prefix "$1" --loglevel error --no-audit --no-fund --ignore-scripts
    touch "$installed"
}

# Debian's package is only unpacked, because installing it would start a server.
need_prometheus() {
    have prometheus && have promtool && return
    have apt-get || die "install Prometheus, with promtool"
    mkdir -p "$CACHE/prometheus"
    (
        cd "$CACHE/prometheus" || exit
        apt-get download -qq prometheus 2>/dev/null || { as_root apt-get update -qq && apt-get download -qq prometheus; }
        dpkg --extract prometheus_*.deb . && rm prometheus_*.deb
    )
}

need_fault_tools() {
    need_commands cc=build-essential make=make ip=iproute2 mkfs.xfs=xfsprogs faketime=faketime
    need_go
    go -C broker/tests/clients/go mod download
    need_python_packages broker/tests/clients/python/requirements.txt
}

need_test_tools() {
    need_commands cc=build-essential make=make javac=default-jdk-headless mvn=maven \
        kcat=kcat node=nodejs openssl=openssl setpriv=util-linux tmux=tmux \
        curl=curl dpkg-shlibdeps=dpkg-dev jq=jq systemd-analyze=systemd
    need_prometheus
    need_rust test
    need_fault_tools
    need_node_packages broker/tests/clients/node
    scripts/kafka install
}
