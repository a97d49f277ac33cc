"""Where responses come from: files, a server, or a checkpoint in this process."""
