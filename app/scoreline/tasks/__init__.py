"""The tasks, each in a folder, and the steps from a source to a report and a document that they share."""
