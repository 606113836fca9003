# Answers for each row of a batch, and writes a file for each.
paste "$HETMR_SEEDS" "$HETMR_ITEMS" | awk -v out="$HETMR_OUT" '
  { print $2 > (out "/" $1 ".txt") }
  { printf "%s{\"x\": %d.5, \"v\": [%d, 1], \"file\": \"%d.txt\"}", NR == 1 ? "[" : ", ", $1 % 100, $1 % 7, $1 }
  END { print "]" }'
