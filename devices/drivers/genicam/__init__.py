"""Machine-vision cameras, whose features have GenICam's standard names. pypylon and harvesters only carry them."""
