//! What [`scenario_tests!`](crate::scenario_tests) expands to.

use std::path::Path;
use std::process::ExitCode;

use csilab_sim::sandbox;
use libtest2_mimic::{Harness, RunError, Trial};

use crate::runner::Runner;
use crate::scenario::{Scenario, files_in};

/// Turns a folder of scenario files into one test each. The folder is relative to your `Cargo.toml`.
///
/// Make it the whole of a test file, and give that target `harness = false`. New files are found without a rebuild,
/// and the mounts are real where the machine allows. With the default harness the folder is a single test.
///
/// ```
/// csilab::scenario_tests!("examples/scenarios");
/// ```
///
/// A second argument gives the [`Runner`](crate::Runner): `scenario_tests!("races", csilab::Runner::new().seed(7))`.
#[macro_export]
macro_rules! scenario_tests {
    ($folder:expr $(,)?) => {
        $crate::scenario_tests!($folder, $crate::Runner::new());
    };
    ($folder:expr, $runner:expr $(,)?) => {
        #[allow(dead_code, reason = "the default harness brings its own")]
        fn main() -> ::std::process::ExitCode {
            $crate::harness::main(&::std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join($folder), || $runner)
        }

        #[test]
        fn scenarios() {
            $crate::harness::all(&::std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join($folder), $runner)
        }
    };
}

/// A test for each file.
pub fn main(folder: &Path, runner: impl FnOnce() -> Runner) -> ExitCode {
    // There is no thread yet. If it fails, the runner's `Mounts` decide what follows.
    sandbox::enter().ok();
    let (runner, files) = (runner(), files_in(folder).unwrap_or_else(|error| panic!("{error}")));
    let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).with_extension("").display().to_string();
    let is_given = |flag| std::env::args_os().any(|argument| argument == flag);
    // This harness needs no clap, but cargo-nextest cannot read its list, and it refuses the flags that show output.
    if is_given("--list") && is_given("terse") {
        files.iter().filter(|_| !is_given("--ignored")).for_each(|path| println!("{}: test", name(path)));
        return ExitCode::SUCCESS;
    }
    let arguments =
        std::env::args_os().filter(|it| it != "--nocapture" && it != "--no-capture" && it != "--show-output");
    let trials = files.into_iter().zip(std::iter::repeat(runner)).map(|(path, runner)| {
        let (name, play) = (name(&path), move || play(&runner, &path).map_err(RunError::fail));
        Trial::test(name, move |test| play()?.map_or(Ok(()), |reason| test.ignore_for(reason)))
    });
    Harness::with_args(arguments).discover(trials).main()
}

/// Every file in one test.
pub fn all(folder: &Path, runner: Runner) {
    let files = files_in(folder).unwrap_or_else(|error| panic!("{error}"));
    let reports: Vec<String> = files.iter().filter_map(|path| Some(play(&runner, path).err()?.to_string())).collect();
    assert!(reports.is_empty(), "{}", reports.join("\n"));
}

/// Returns the reason if it was skipped.
fn play(runner: &Runner, path: &Path) -> Result<Option<String>, Box<dyn std::error::Error>> {
    let outcome = runner.run(&Scenario::from_file(path)?)?;
    if outcome.passed() { Ok(outcome.skipped().map(String::from)) } else { Err(outcome.to_string().into()) }
}
