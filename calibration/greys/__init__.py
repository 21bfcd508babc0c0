"""The phase that each grey of an SLM gives, measured through the medium.

With one half of the SLM held and the other turned by a phase φ, each pixel reads a + b cos φ + c sin φ.
"""
