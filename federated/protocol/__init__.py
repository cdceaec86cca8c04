"""The messages between coordinator and sites. The `_pb2` modules are generated from protos/."""
