"""From the batches that importers read to events."""
