#!/bin/sh
# Installs asp, its man pages and its completions for the current user.
#
#   ASP_DOWNLOAD_URL   where a release's files are: a URL or a folder. If they lie beside this script, it takes those.
#   ASP_PREFIX         where to install; ~/.local by default
set -eu

# packaging/build fills this in.
published_at=''

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

this_target() {
  case $(uname -m) in
    x86_64 | amd64) cpu=x86_64 ;;
    aarch64 | arm64) cpu=aarch64 ;;
    *) fail "there is no package for the processor $(uname -m). Build asp with cargo." ;;
  esac
  case $(uname -s) in
    Linux) echo "$cpu-unknown-linux-gnu" ;;
    Darwin) echo "$cpu-apple-darwin" ;;
    *) fail "there is no package for $(uname -s). On Windows, run this inside WSL." ;;
  esac
}

download() {
  if [ -d "$from" ]; then
    cp "$from/$1" "$scratch/$1"
  elif command -v curl > /dev/null; then
    curl --fail --silent --show-error --location --output "$scratch/$1" "$from/$1"
  elif command -v wget > /dev/null; then
    wget -q -O "$scratch/$1" "$from/$1"
  else
    fail "this needs curl or wget. Install one of them."
  fi || fail "cannot get $from/$1. Check the address and your connection."
}

checksum() {
  if command -v sha256sum > /dev/null; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

# All work is in a function, so that a script which was cut off on its way does nothing.
main() {
  from=$published_at
  case $0 in
    *install.sh) [ ! -f "$(dirname "$0")/SHA256SUMS" ] || from=$(dirname "$0") ;;
  esac
  from=${ASP_DOWNLOAD_URL:-$from}
  prefix=${ASP_PREFIX:-$HOME/.local}
  [ -n "$from" ] || fail "set ASP_DOWNLOAD_URL to the URL or the folder that has a release's files."
  archive=asp-$(this_target).tar.gz
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT

  download SHA256SUMS
  download "$archive"
  expected=$(tr -d '\r' < "$scratch/SHA256SUMS" | sed -n "s/^\([0-9a-f]\{64\}\) [ *]$archive\$/\1/p")
  [ -n "$expected" ] || fail "$from/SHA256SUMS does not list $archive, so nothing was installed."
  [ "$(checksum < "$scratch/$archive")" = "$expected" ] ||
    fail "$archive does not have the checksum in SHA256SUMS, so nothing was installed. Try again."

  tar -xzf "$scratch/$archive" -C "$scratch"
  mkdir -p "$prefix/bin" "$prefix/share" || fail "cannot write in $prefix. Set ASP_PREFIX to another folder."
  # Each file goes through the folders that are there, which may be links into the user's dotfiles.
  (cd "$scratch" && find share -type f) | while read -r file; do
    mkdir -p "$prefix/${file%/*}"
    cp "$scratch/$file" "$prefix/$file"
  done
  # A rename leaves an asp that is running alone.
  cp "$scratch/bin/asp" "$prefix/bin/.asp.new"
  mv -f "$prefix/bin/.asp.new" "$prefix/bin/asp"

  installed=$("$prefix/bin/asp" --version)
  echo "Installed $installed as $prefix/bin/asp."
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) echo "To use it, add this line to your shell's profile: export PATH=\"$prefix/bin:\$PATH\"" ;;
  esac
}

main
