"""One file a task: config in, objects built, result out."""
