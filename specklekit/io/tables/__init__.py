"""Tables as people save them. pandas reads the cells; this finds the separator, the header and the decimal mark."""

from specklekit.io.tables.layout import Layout

__all__ = ["Layout"]
