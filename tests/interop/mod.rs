//! Tests against real programs and public files. `tests/interop/run` installs the programs and runs
//! these; a plain `cargo test` leaves them out, since it must need nothing but the repository.

mod api_server;
mod collector;
mod corpus;
mod kubernetes;
mod prometheus;
mod python;
mod remote_write;
