//! Jobs that come and go: those of monitors in the cluster, and of a target allocator.
