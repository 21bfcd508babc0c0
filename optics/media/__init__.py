"""Scattering media: from the field on the SLM to the field on the camera."""
