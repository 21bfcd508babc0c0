"""Linear readouts and n-gram baselines, on any array that can be sliced by rows."""
