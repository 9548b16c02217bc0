"""`experiments`: ranking the measurements that could be made, and choosing a set of them."""
