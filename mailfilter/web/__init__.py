"""The console: pages made on the server, translated to and from the service."""
