"""The milter protocol, version 6, translated to and from `service/`."""
