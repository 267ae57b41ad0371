name: export
