# shellcheck shell=bash
# Sourced by the scripts: where things are, and how the tree is built.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build=$(realpath -m "${USERSMC_BUILD:-$root/build}")
export USERSMC_BUILD=$build
# Debian's own interpreter and tools come first: the packages that scripts/setup installs are for them.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
export PYTHONPATH=$root/tests
# The packaging test builds a clone, and this lets it reuse the objects of the checkout.
export CCACHE_NOHASHDIR=1 CCACHE_BASEDIR=$root

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# in_turn DIRECTORY COMMAND...: runs the command while no other script configures or compiles there.
# The lock is on the directory itself, and ends with this shell: what the command leaves running does not hold it.
in_turn() {
    mkdir -p "$1" || return
    {
        if ! flock --nonblock 9; then
            echo "Waiting for another script that builds in $1" >&2
            flock 9 || return
        fi
        "${@:2}" 9<&-
    } 9<"$1"
}

set_up_or_change() {
    if [[ ! -f $1/build.ninja ]]; then
        quietly meson setup "$1" "$root" "${@:2}"
    elif (($# > 1)); then
        quietly meson configure "$1" "${@:2}"
    fi
}

# configure DIRECTORY [MESON_OPTION...]
configure() {
    in_turn "$1" set_up_or_change "$@"
}

# compile DIRECTORY [TARGET...]
compile() {
    if [[ -t 1 ]]; then
        in_turn "$1" ninja -C "$1" "${@:2}"
    else
        in_turn "$1" quietly ninja -C "$1" "${@:2}"
    fi
}
