"""What reproduces each table and speed figure."""
