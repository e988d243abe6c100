"""Obfuscation. Nothing is searched for: each file is read, and written anew from what is safe."""
