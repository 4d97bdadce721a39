//! The launcher against real binaries, and its downloads against a loopback server.

mod cluster;
mod downloads;
mod lifetime;
mod startup;
mod support;
