//! What [`scenario_tests!`](crate::scenario_tests) expands to.

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::scenario::files_in;
use crate::{Runner, Scenario, sandbox};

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
    let runner = runner();
    let trial = |path: std::path::PathBuf| {
        let (name, runner) = (path.strip_prefix(folder).unwrap_or(&path).with_extension(""), runner.clone());
        Trial::ignorable_test(name.display().to_string(), move || play(&runner, &path))
    };
    let trials = match files_in(folder) {
        Ok(files) => files.into_iter().map(trial).collect(),
        Err(error) => vec![Trial::test("scenarios", move || Err(error.into()))],
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Every file in one test.
pub fn all(folder: &Path, runner: Runner) {
    let files = files_in(folder).unwrap_or_else(|error| panic!("{error}"));
    let failures = files.iter().filter_map(|path| play(&runner, path).err());
    let reports: Vec<String> = failures.map(|failed| failed.message().unwrap_or_default().into()).collect();
    assert!(reports.is_empty(), "{}", reports.join("\n"));
}

fn play(runner: &Runner, path: &Path) -> Result<Completion, Failed> {
    let outcome = runner.run(&Scenario::from_file(path)?)?;
    match outcome.skipped() {
        Some(reason) => Ok(Completion::ignored_with(reason)),
        None if outcome.passed() => Ok(Completion::Completed),
        None => Err(outcome.into()),
    }
}
