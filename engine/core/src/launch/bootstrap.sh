# shellcheck shell=sh disable=SC2154
# Turns a bare shell on another machine into a hetmr host. It is read from standard input, after
# lines that set "$@", $system, and either $named or $sum, $size and $piece. The binary follows
# it there, a piece each time that this asks. Nothing needs to be installed but sh and coreutils.
set +xv
cd 2>/dev/null || :

fail() {
  echo "$*" >&2
  exit 1
}
remedy='build hetmr there, and name it in the plan with ssh: {host: ..., hetmr: PATH}'

if [ -n "$named" ]; then
  case $named in \~/*) named=$HOME/${named#??} ;; esac
  program=$named
  "$program" --version >/dev/null </dev/null || fail "the plan's hetmr, $program, does not run on $(uname -n)"
else
  [ "$(uname -sm)" = "$system" ] ||
    fail "$(uname -n) is $(uname -sm), and this hetmr is built for $system; $remedy"
  umask_was=$(umask)
  umask 077
  home=${HETMR_CACHE:-${XDG_CACHE_HOME:-${HOME:-/dev/null}/.cache}/hetmr}
  if ! mkdir -p "$home/bin" 2>/dev/null || [ ! -w "$home/bin" ]; then
    [ -z "${HETMR_CACHE:-}" ] || fail "cannot write in HETMR_CACHE, $home"
    # Compute machines often have no home, or one that is read-only.
    home=${TMPDIR:-/tmp}/hetmr-cache-$(id -u)
    mkdir -p "$home/bin" || exit
    [ -n "$(find "$home" -maxdepth 0 -type d -user "$(id -u)" ! -perm /022)" ] ||
      fail "$home belongs to another user, or others can write to it; name another folder in HETMR_CACHE"
    export HETMR_CACHE="$home"
  fi
  case $home in /*) ;; *) home=$PWD/$home ;; esac
  program=$home/bin/$sum/hetmr
  if [ ! -x "$program" ] || [ "$(wc -c <"$program")" -ne "$size" ]; then
    find "$home/bin" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} + 2>/dev/null
    mkdir -p "$home/bin/$sum" || exit
    part=$program.$(uname -n).$$
    trap 'rm -f "$part"' EXIT
    rm -f "$part"
    while [ "$size" -gt 0 ]; do
      echo '<hetmr:send>'
      head -c "$((size < piece ? size : piece))" >>"$part" ||
        fail "cannot write $part; name another folder in HETMR_CACHE"
      size=$((size - piece))
    done
    [ "$(sha256sum <"$part")" = "$sum  -" ] || fail 'checksum mismatch for the hetmr binary after transfer'
    chmod 700 "$part" && mv -f "$part" "$program" || exit
  fi
  touch "$home/bin/$sum"
  umask "$umask_was"
  "$program" --version >/dev/null </dev/null || {
    [ $? -ne 126 ] || remedy="if $home is mounted noexec, name another folder in HETMR_CACHE; or $remedy"
    fail "this hetmr cannot run on $(uname -n), whose C library is $(getconf GNU_LIBC_VERSION 2>/dev/null || echo 'not glibc'); $remedy"
  }
fi
echo '<hetmr:ready>'
exec "$program" "$@"
