#!/bin/sh
# Install the Debian packages that are missing from the named lists in tools/packages, or from all.
set -eu
cd "$(dirname "$0")/packages"

if [ $# -eq 0 ]; then
    wanted=$(sort -u ./*.txt)
else
    wanted=$(for list in "$@"; do cat "$list.txt"; done | sort -u)
fi

if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. Install the equivalents of these Debian packages:"
    echo "$wanted" | xargs
    exit 0
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
missing=$(echo "$wanted" | grep -vxF "$installed" | xargs)
[ -n "$missing" ] || exit 0

echo "Installing: $missing"
as_root=
[ "$(id -u)" -eq 0 ] || as_root=sudo
if ! $as_root true; then
    echo "Going on without them, as that takes root. Tests that need them will be skipped." >&2
    echo "Root can install them with: apt-get install --no-install-recommends $missing" >&2
    exit 0
fi
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one argument for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 $missing
