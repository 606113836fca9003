# shellcheck shell=sh
# The first process of a pod. It lasts as long as one of the processes that are listed in the file
# $0, so a pod that hetmr has left ends by itself; and it passes SIGTERM on to them.
signal() {
  found=1
  [ -e "$0" ] && while read -r pid; do
    kill "-$1" "$pid" 2>/dev/null && found=0
  done <"$0"
  return "$found"
}
trap 'signal TERM; linger=1; seconds=1' TERM
seconds=120 linger=3
while [ "$seconds" -gt 0 ]; do
  sleep 1 &
  wait "$!"
  if signal 0; then seconds=$linger; else seconds=$((seconds - 1)); fi
done
