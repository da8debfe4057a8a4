//! Makes doctests of the manual's Rust examples.

#[doc = include_str!("../docs/library.md")]
mod library {}

#[doc = include_str!("../docs/mock-driver.md")]
mod mock_driver {}
