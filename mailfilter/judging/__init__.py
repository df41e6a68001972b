"""From the facts of a delivery to a decision for each recipient. No I/O, no clock."""
