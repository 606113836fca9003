# Counts to the item's value, and waits at 3 until a later attempt.
state=$2/state
if [ ! -e "$state" ] && [ "$1" -gt 3 ]; then
  echo 3 >"$state.new" && mv "$state.new" "$state"
  echo "saved at 3"
  sleep 600
fi
echo "{\"resumed_at\": $(cat "$state" 2>/dev/null || echo 0)}"
