"""The HTTP API and the web page. A process of it holds no state, so any number may run."""
