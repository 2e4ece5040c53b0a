"""The `trt-frontend` command: one file per subcommand."""
