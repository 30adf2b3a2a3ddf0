"""The statistics of controlled experiments. Each works on sums that can be merged."""
