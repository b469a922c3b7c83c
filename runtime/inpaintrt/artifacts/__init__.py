"""The stored formats: graph metadata, bundles and engine sidecars."""
