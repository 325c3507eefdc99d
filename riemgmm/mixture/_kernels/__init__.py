"""The arithmetic on one block of rows."""
