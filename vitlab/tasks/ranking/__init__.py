"""Tasks that rank architectures, and that build the tables to test rankings on."""
