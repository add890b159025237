//! Replay sends and keeps the bytes that were recorded.
