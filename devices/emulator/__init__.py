"""A virtual bench on pseudo-terminals, which runs the shipped board scripts. POSIX only."""
