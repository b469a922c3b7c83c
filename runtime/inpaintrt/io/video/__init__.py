"""Reading and writing video with PyAV, which only this package imports."""
