# Minimal Debian 12 systems to try packages in. scripts/test-packages sources this.
#
# shellcheck shell=bash

# make_root minimal|python|c: `minimal` is what debootstrap makes. The others add Python, or what
# builds C programs but not C++.
make_root() {
  local folder=$PLAIT_CACHE/debian-12/$1
  local -A additions=([python]=python3-venv [c]='gcc libc6-dev make cmake pkgconf')
  [[ ! -d $folder ]] || return 0
  rm -rf "$folder.new"
  if [[ $1 == minimal ]]; then
    install_packages debootstrap
    announce "Making $folder"
    debootstrap --variant=minbase bookworm "$folder.new" "$debian_mirror/debian" >/dev/null
  else
    make_root minimal
    announce "Making $folder"
    cp -a "$PLAIT_CACHE/debian-12/minimal" "$folder.new"
    echo "$security_archive" >>"$folder.new/etc/apt/sources.list"
    cp -L /etc/{hosts,resolv.conf} "$folder.new/etc"
    chroot "$folder.new" env DEBIAN_FRONTEND=noninteractive LC_ALL=C sh -c "apt-get -qq update &&
      apt-get -qq install -y --no-install-recommends ${additions[$1]}" >/dev/null
  fi
  mv "$folder.new" "$folder"
}

# in_root ROOT COMMAND...: runs it with the current folder at /work. What it changes in the
# system goes into that folder too, so the cached root stays as it was made.
in_root() {
  (($(id -u) == 0)) || die "this stage needs root, for debootstrap and chroot"
  make_root "$1" >&2
  mkdir -p .root/{changes,scratch,mounted} "$PLAIT_CACHE/debian-archives/partial"
  # shellcheck disable=SC2016
  unshare --mount --pid --fork bash -ec '
    mount -t overlay overlay -o "lowerdir=$1,upperdir=.root/changes,workdir=.root/scratch" .root/mounted
    cd .root/mounted
    mkdir -p work
    mount --bind ../.. work
    mount --bind "$2" var/cache/apt/archives
    mount -t proc proc proc
    cp -L /etc/{hosts,resolv.conf} etc
    [[ ! -d /usr/local/share/ca-certificates ]] || cp -r /usr/local/share/ca-certificates usr/local/share
    exec chroot . env -i -C /work HOME=/root PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "${@:3}"
  ' - "$PLAIT_CACHE/debian-12/$1" "$PLAIT_CACHE/debian-archives" "${@:2}"
}
