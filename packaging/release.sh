#!/bin/bash
# What build-deb and build-dist share. They set PERFD_SOURCE and then read this file.

version=$(sed -n 's/^#define PERFD_VERSION "\(.*\)"$/\1/p' "$PERFD_SOURCE/include/perfd/version.h")
epoch=${SOURCE_DATE_EPOCH:-$(git -C "$PERFD_SOURCE" log -1 --format=%ct 2>/dev/null || date +%s)}

# pack ARCHIVE TAR-ARGUMENT...
pack() {
    tar -czf "$1" --sort=name --mtime="@$epoch" --owner=0 --group=0 --mode=go=u,go-w "${@:2}"
}

# pack_source DIRECTORY. The LGPL asks that whoever gets the programs can link them anew.
pack_source() {
    pack "$1/perfd_$version.tar.gz" -C "$PERFD_SOURCE" --transform "s,^,perfd-$version/,S" \
        --exclude=__pycache__ --exclude=dist-newstyle \
        LICENSE Makefile README.md bpf client daemon docs include packaging tests
}
