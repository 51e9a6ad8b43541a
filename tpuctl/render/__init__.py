"""Rendering: values in, text or bytes out. `formats` lists each command's formats, and the rest write them."""
