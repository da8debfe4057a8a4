//! `csilab report`.

use std::path::PathBuf;

use super::output::{OutputFile, is_dash};
use super::{CliError, note, traces};
use crate::report::{PageRun, write_page};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A trace from `run --trace`, or a recording of a real cluster; `-` is standard input
    #[arg(value_name = "TRACE")]
    trace: PathBuf,
    /// Where to write the page; `-` is standard output [default: the trace's path, ending in .html]
    #[arg(long, short = 'o', visible_alias = "out", value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(super) fn report(arguments: Arguments) -> Result<(), CliError> {
    let runs = traces::read(&arguments.trace)?.into_iter().map(|(name, records)| PageRun::from_trace(name, records));
    let runs: Vec<_> = runs.collect();
    let beside = || arguments.trace.with_extension(if is_dash(&arguments.trace) { "" } else { "html" });
    let path = arguments.html.unwrap_or_else(beside);
    if path.canonicalize().is_ok_and(|page| arguments.trace.canonicalize().is_ok_and(|trace| trace == page)) {
        return Err(CliError::Usage("the page would replace the trace; name another file with --html".into()));
    }
    OutputFile::new(&path)?.write(|out| write_page(&runs, out))?;
    if !is_dash(&path) {
        note(format_args!("wrote {}", path.display()));
    }
    Ok(())
}
