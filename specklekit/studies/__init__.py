"""The two source studies, put together from the library, and the sweeps that they run on."""
