//! The `csilab` command.

fn main() -> std::process::ExitCode {
    csilab::cli::main()
}
