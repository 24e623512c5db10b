"""The Python door: `import scoreline`."""
