"""The Python interface: `import scoreline`."""
