"""The Gradio demo and the HTTP API."""
