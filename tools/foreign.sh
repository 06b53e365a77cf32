#!/bin/bash
# Usage: foreign.sh LIST ARCHITECTURE
#
# Unpack the Debian packages of tools/foreign/LIST.txt, with the libraries that they need, into a
# directory of the user's cache, and print its name. Nothing is installed, and root is not needed.
set -euo pipefail
list=$(dirname "$0")/foreign/$1.txt
architecture=$2
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sonde
root=$cache/${1%-"$architecture"}-$architecture-$release-$(cat "$list" "$0" | sha256sum | cut -c-8)
state=$cache/apt-$architecture

own() {
    tool=$1
    shift
    "$tool" -c "$state/apt.conf" "$@"
}

# The machine's own settings hold, but for its state, its sources and its hooks.
update_lists() {
    # shellcheck disable=SC2016 # apt expands this
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        "Release: $release" 'Component: main' | sed -n 1p)
    if [ -z "$mirror" ] || [ ! -f $keyring ]; then
        echo "$0: cross builds and guests need a Debian mirror among apt's sources" >&2
        exit 1
    fi
    mkdir -p "$state/lists/partial" "$state/none"
    : >"$state/status"
    for suite in "$release" "$release-backports"; do
        echo "deb [signed-by=$keyring target=Packages] $mirror $suite main"
    done >"$state/sources.list"
    # Debian 12 has adbd among its backports only.
    printf 'Package: android-*\nPin: release n=%s\nPin-Priority: 990\n' "$release-backports" \
        >"$state/preferences"
    cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "$architecture";
APT::Architectures { "$architecture"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Retries "3";
Dir::Cache "$state";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::Preferences "$state/preferences";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/none";
Dir::State "$state";
Dir::State::status "$state/status";
END
    own apt-get -qq --error-on=any update
}

# A kernel's dependencies only serve to install it, and the cross compilers bring their own libc.
choose_packages() {
    case $1 in
    sysroot) cat "$list" ;;
    *)
        grep '^linux-image' "$list" | while read -r kernel; do
            own apt-cache depends "$kernel" | sed -n 's/^ *Depends: //p'
        done
        # shellcheck disable=SC2046 # one argument for each package
        own apt-get -qq --simulate install $(grep -v '^linux-image' "$list") |
            sed -n 's/^Inst \([^ ]*\) (\([^ ]*\) .*/\1=\2/p'
        ;;
    esac
}

fetch() {
    echo "Fetching for $architecture, into $root: $(xargs <"$list")"
    update_lists
    rm -rf "$root.part"
    mkdir -p "$root.part/debs"
    choose_packages "$1" >"$root.part/packages.txt"
    (cd "$root.part/debs" && xargs apt-get -c "$state/apt.conf" -qq download <../packages.txt)
    find "$root.part/debs" -name '*.deb' -print0 |
        xargs -0 -P "$(nproc)" -I {} dpkg-deb -x {} "$root.part"
    rm -rf "$root.part/debs" "$root.part/usr/share"
    mv "$root.part" "$root"
}

if [ ! -d "$root" ]; then
    mkdir -p "$state"
    exec 9>"$state/lock"
    flock 9
    [ -d "$root" ] || fetch "$1" >&2
fi
echo "$root"
