"""The front end for modules and functions: it runs them, and lowers each op as it is called. See docs/capture.md."""
