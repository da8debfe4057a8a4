//! The command line.

mod batch;
mod browse;
mod check;
#[cfg(real_cluster)]
mod cluster;
mod compare;
mod complaints;
#[cfg(real_cluster)]
mod confirm;
mod console;
mod doctor;
mod driver;
mod explore;
mod files;
mod import;
mod init;
mod manifests;
mod output;
mod parallel;
mod proto;
mod proxy;
mod releases;
mod report;
mod run;
mod schema;
mod serve;
mod server;
mod traces;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

use self::console::{Console, Format};
use crate::play::Player;
use crate::text::brief;
use crate::{Bug, Deny, FileError, StartError};

/// Replays CSI races against an emulated kubelet, with real bind mounts, no cluster and no root.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Whether to colour verdicts; `auto` does on a terminal, and heeds NO_COLOR and CLICOLOR_FORCE
    #[arg(long, global = true, value_enum, value_name = "WHEN", default_value_t, display_order = 1000)]
    color: clap::ColorChoice,
}

const EXIT_STATUS: &str =
    "Exit status: 0 passed; 1 a scenario failed; 2 bad usage or a bad file; 3 the run could not start.";

#[derive(Subcommand)]
enum Command {
    /// Play scenarios: files, directories, or names from `list`
    Run(run::Arguments),
    /// Put a real driver through restarts, lost replies and busy mounts
    Check(check::Arguments),
    /// Serve the mock CSI driver on a socket
    Serve(Box<serve::Arguments>),
    /// Put fault rules, a call log and the control API in front of any driver
    Proxy(Box<proxy::Arguments>),
    /// Print a scenario that is made of manifests, events and kubelet logs
    Import(import::Arguments),
    /// Search for failures, and shrink each to a short scenario
    Explore(explore::Arguments),
    /// Play scenarios on every emulated release, or list what differs between the releases
    Releases(releases::Arguments),
    /// Play scenarios on the emulator and on a real Kubernetes, and say whether the two agree
    #[cfg(real_cluster)]
    Confirm(confirm::Arguments),
    /// Say whether two traces of one scenario agree
    Compare(compare::Arguments),
    /// Draw a trace as a timeline, in one HTML file
    Report(report::Arguments),
    /// List symptoms, built-in scenarios, bug switches, behaviours, pause points, invariants and known flaws
    List {
        /// Only what has all these words, or belongs to a symptom that has them
        #[arg(value_name = "WORD")]
        words: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a built-in scenario, or describe another name from `list`
    Show {
        /// A name from `csilab list`
        name: String,
    },
    /// Write a first scenario and a driver file
    Init(init::Arguments),
    /// Say what this machine allows, and how to allow the rest
    Doctor(Format),
    /// Print a .proto file, to generate a client for `serve` in any language
    Proto(proto::Arguments),
    /// Print the JSON Schema of a kind of file, for editors
    Schema {
        #[arg(value_enum, default_value_t)]
        kind: schema::FileKind,
    },
    /// Print the script that completes csilab's arguments in a shell
    #[command(alias = "completion")]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct Denials {
    /// Fail on what is otherwise only reported
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    deny: Vec<Deny>,
}

impl Denials {
    fn player(&self, seed: Option<u64>, bugs: &[Bug]) -> Player {
        let (bugs, denied) = (bugs.iter().copied().collect(), self.deny.iter().copied().collect());
        Player { seed, bugs, denied, ..Player::default() }
    }
}

/// Why a command gave up.
#[derive(Debug, thiserror::Error)]
enum CliError {
    #[error("{}", .0.iter().map(FileError::to_string).collect::<Vec<_>>().join("\n\nerror: "))]
    Files(Vec<FileError>),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("{0}")]
    Serve(String),
    #[error("cannot write {0}: {1}")]
    Output(String, io::Error),
}

impl From<FileError> for CliError {
    fn from(error: FileError) -> CliError {
        CliError::Files(vec![error])
    }
}

/// Runs the command. It may enter a user namespace, so no thread must have been started.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    match cli.color {
        clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        clap::ColorChoice::Auto => {}
    }
    let passed = match cli.command {
        Command::Run(arguments) => run::run(arguments),
        Command::Serve(arguments) => arguments.run().map(|()| true),
        Command::Proxy(arguments) => arguments.run().map(|()| true),
        Command::Check(arguments) => check::check(arguments),
        Command::Import(arguments) => import::import(arguments).map(|()| true),
        Command::Explore(arguments) => explore::explore(arguments),
        Command::Releases(arguments) => releases::releases(arguments),
        #[cfg(real_cluster)]
        Command::Confirm(arguments) => confirm::confirm(arguments),
        Command::Compare(arguments) => compare::compare(arguments),
        Command::Report(arguments) => report::report(arguments).map(|()| true),
        Command::List { words, format } => browse::list(&words, format).map(|()| true),
        Command::Show { name } => browse::show(&name).map(|()| true),
        Command::Init(arguments) => init::init(arguments).map(|()| true),
        Command::Doctor(format) => doctor::doctor(format).map(|()| true),
        Command::Proto(arguments) => proto::proto(arguments).map(|()| true),
        Command::Schema { kind } => output::print(&kind.schema()).map(|()| true),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "csilab", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| true)
        }
    };
    ExitCode::from(match passed {
        Ok(passed) => u8::from(!passed),
        Err(error) => {
            let lines: Vec<String> = format!("error: {error}").lines().map(brief).collect();
            note(Console::STDERR.paint(&lines.join("\n")));
            if matches!(error, CliError::Start(_) | CliError::Serve(_)) { 3 } else { 2 }
        }
    })
}

type Text<T> = fn(T) -> &'static str;

/// Reads an argument that names one of `all`.
fn one_of<T: Copy + Send + Sync>(all: &'static [T], name: Text<T>, help: Text<T>) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(all.iter().map(|one| PossibleValue::new(name(*one)).help(help(*one))));
    names.try_map(move |given| all.iter().copied().find(|one| name(*one) == given).ok_or("no such name"))
}

/// A line for the user, beside the results. If even that cannot be written, nothing more can be done.
fn note(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn start_logging() {
    let Ok(filter) = EnvFilter::try_from_default_env() else { return };
    let stamp: fn(&mut Writer<'_>) -> std::fmt::Result =
        |line| crate::play::virtual_time().map_or(Ok(()), |t| write!(line, "{:>9.3}s", t.as_secs_f64()));
    tracing_subscriber::fmt().with_env_filter(filter).with_timer(stamp).with_writer(|| MaskedLog).init();
}

/// It gets each line of the log whole.
struct MaskedLog;

impl Write for MaskedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(crate::play::masked(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
