# shellcheck shell=sh
# Ends an agent's commands, and removes its folder $SCRATCH, after the agent and its supervisor have
# both been killed. They hold the other end of standard input.
read -r _
for file in "$SCRATCH"/*/*/group; do
  read -r group <"$file" && [ -n "$group" ] && kill -s KILL -- "-$group"
done
# Processes that left their group still have the variable. Some may fork meanwhile, so look again.
for _ in 1 2 3 4 5 6 7 8 9 10; do
  found=$(printf '%s\n' /proc/[0-9]*/environ | xargs grep -lsF "HETMR_OUT=$SCRATCH/" | cut -d/ -f3)
  [ -n "$found" ] || break
  for pid in $found; do
    kill -s KILL -- "-$pid" "$pid"
  done
done
chmod -R u+rwX "$SCRATCH"
rm -rf "$SCRATCH"
