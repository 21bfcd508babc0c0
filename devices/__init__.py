"""Everything that touches a device or a disk on behalf of a backend."""
