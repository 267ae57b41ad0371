"""Each task's `run(config, job) -> Report`, in a module of its name, and the glue that the tasks share."""
