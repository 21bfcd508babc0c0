"""Virtual benches: the shipped board scripts on pseudo-terminals, and a triggered pair on a socket. POSIX only."""
