"""The set-up keys that every physical SLM and camera has."""

from devices.rig.interfaces import CameraSettings, SLMSettings

__all__ = ["CameraSettings", "SLMSettings"]
