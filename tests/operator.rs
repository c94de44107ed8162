//! Jobs from monitors and from a target allocator.
