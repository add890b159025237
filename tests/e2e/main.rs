//! End-to-end tests: real child processes, real signals and sockets on loopback, each test with a
//! store of its own.

mod conversations;
mod diff;
mod encryption;
mod exactness;
mod faults;
mod fleet;
mod formats;
mod fuzz;
mod http;
mod late_output;
mod layout;
mod manager;
mod mock;
mod otlp;
mod privacy;
mod protocol;
mod proxy;
mod record_batches;
mod recording;
mod released;
mod replay;
mod routines;
mod secrets;
mod store;
mod support;
mod tools;
mod traffic;
mod viewer;
