"""The outside world: servers, the response store, encoders and the files that users bring."""
