"""Scene and face pipelines, which plan crops and call inference sessions."""
