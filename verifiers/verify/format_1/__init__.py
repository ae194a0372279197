"""What only verifies releases of format 1. It is imported when one of those is met.

The switches by which the relations score such a release are in `ledger.scoring.format_1`.
"""
