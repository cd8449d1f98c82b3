"""Shadow caches and the policy selector, free of I/O."""
