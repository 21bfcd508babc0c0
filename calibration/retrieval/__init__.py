"""The transmission matrix from intensities alone: of a live bench in `live`, and of a recording in `dense`."""
