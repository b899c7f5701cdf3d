"""Making replies: seeds, plans, turns and resuming, on a local model or a hosted one."""
