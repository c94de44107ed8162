//! All tests, in one binary. Most run the real `otolith` against peers on loopback.

mod commands;
mod configuration;
mod conventions;
mod cumulative;
mod delivery;
mod discovery;
mod exporters;
mod interop;
mod json;
mod kubernetes;
mod operator;
mod pages;
mod processors;
mod protobuf_pages;
mod receiver;
mod scraping;
mod support;
mod to_prometheus;
mod wire;
mod zero_copy;
