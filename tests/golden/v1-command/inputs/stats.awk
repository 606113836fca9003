{ total += $1; print > (ENVIRON["HETMR_OUT"] "/" ENVIRON["HETMR_SEGMENT"] ".txt") }
END {
  if (NR == 0) { print "no lines" > "/dev/stderr"; exit 1 }
  printf "{\"lines\": %d, \"total\": %.17g, \"most\": %d, \"mean\": %d, \"each\": %d}\n", NR, total, NR, NR, NR
}
