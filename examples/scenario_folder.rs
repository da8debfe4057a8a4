//! A folder of scenario files, as one test each: `cargo test --example scenario_folder`.

csilab::scenario_tests!("examples/scenarios");
