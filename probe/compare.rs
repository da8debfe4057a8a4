//! `compare FIRST.jsonl SECOND.jsonl` says whether two traces of one scenario agree, by the rules of the tests.
//! `compare TRACE.jsonl` prints what would be compared.

#[path = "../tests/support/compare.rs"]
mod compare;

use std::io::Write;
use std::process::ExitCode;

use compare::Facts;

fn read(path: &str) -> Result<Facts, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Facts::of(&text).map_err(|error| format!("{path}: {error}"))
}

fn run(paths: &[String]) -> Result<(String, ExitCode), String> {
    match paths {
        [trace] => Ok((read(trace)?.to_string(), ExitCode::SUCCESS)),
        [first, second] => Ok(match read(first)?.differences(&read(second)?) {
            found if found.is_empty() => ("same\n".into(), ExitCode::SUCCESS),
            found => (found.join("\n") + "\n", ExitCode::FAILURE),
        }),
        _ => Err("usage: compare RECORDING.jsonl [TRACE.jsonl]".into()),
    }
}

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok((text, status)) => {
            // A reader such as `head` may leave early.
            let _ = std::io::stdout().write_all(text.as_bytes());
            status
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
